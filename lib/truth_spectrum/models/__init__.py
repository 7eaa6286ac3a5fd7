"""Reading and steering a language model. Nothing here knows an experiment."""
