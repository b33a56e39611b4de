"""The error for a request that the library declines."""


class RefusalError(ValueError):
    """A request that is undefined, unsafe or too large. The message names the cause."""
