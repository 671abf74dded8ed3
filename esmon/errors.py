"""The error that users are meant to read."""


class EsmonError(Exception):
    """Bad input or usage. The message is one line that names the cause; the command line exits with 2."""
