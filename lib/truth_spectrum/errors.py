"""The one exception that users are meant to see."""


class InputError(ValueError):
    """A file, parameter or model cannot be used. The message names the cause."""
