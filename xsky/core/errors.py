"""Errors that a user can act on. Anything else that escapes is a bug in xsky."""

from os import PathLike


class XskyError(ValueError):
    """Bad input. The message gives the bad value, the rule, and what to do."""


class FileError(XskyError):
    """A file that cannot be used.

    Examples
    --------
    >>> print(FileError("a.avi", "it is empty", "Copy it from the recorder again."))
    a.avi: it is empty. Copy it from the recorder again.
    """

    def __init__(self, path: str | PathLike[str], cause: str, remedy: str) -> None:
        # Passing every argument on lets the error travel back from a Dask worker.
        super().__init__(str(path), cause, remedy)
        self.path, self.cause, self.remedy = str(path), cause.rstrip("."), remedy

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}. {self.remedy}"


class XskyWarning(UserWarning):
    """Part of the input was left out, or part of the result is missing."""
