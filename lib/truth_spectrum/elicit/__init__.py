"""Datasets that a model makes by its own answers."""
