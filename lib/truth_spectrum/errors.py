"""The exceptions that users are meant to see."""


class InputError(ValueError):
    """A file, parameter or model cannot be used. The message names the cause."""


class ChapterFailed(RuntimeError):
    """A notebook raised something other than a complaint about its input."""
