"""The one exception that is shown to users as a message, without a traceback."""


class OtgmError(ValueError):
    """Something that the user can put right. The message names the cause and the file."""
