"""The dialogue record, and the files that it is read from."""
