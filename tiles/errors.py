"""The errors that damagemap raises on purpose."""

from os import PathLike


class DamagemapError(Exception):
    """The root of every error that damagemap raises on purpose."""


class InputError(DamagemapError, ValueError):
    """Something the user gave cannot be used. Names the file, the cause and the fix.

    `code` names the fault where a front end other than the command line needs another fix.
    """

    def __init__(
        self, source: str | PathLike[str], cause: str, fix: str, code: str | None = None
    ) -> None:
        super().__init__(str(source), cause, fix, code)
        self.source, self.cause, self.fix, self.code = str(source), cause, fix, code

    def __str__(self) -> str:
        return f"{self.source}: {self.cause}. {self.fix}."
