"""The exceptions that users are meant to see."""


class InputError(ValueError):
    """A file, parameter or model cannot be used. The message names the cause."""


class Unavailable(InputError):
    """A model cannot produce a domain. The book shows it as missing, with this reason."""
