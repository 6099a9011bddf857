"""The one exception that users are meant to see."""


class DupqError(Exception):
    """A problem with input or settings. The message names the place, the cause and the fix."""


class NewerFormatError(DupqError):
    """A file that a later release wrote."""
