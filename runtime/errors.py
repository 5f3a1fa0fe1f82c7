"""The error that a server command prints as it is, without a traceback."""


class CommandError(Exception):
    """Something that the operator can put right; the message says what, and how."""
