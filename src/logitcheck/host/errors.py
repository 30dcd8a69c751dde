"""The one exception that users see as a message, not a traceback."""


class CannotCheck(Exception):
    """The input, the port or the machine prevents a verdict. The command exits 2."""
