"""The errors that damagemap raises on purpose."""

from os import PathLike


class DamagemapError(Exception):
    """The root of every error that damagemap raises on purpose."""


class InputError(DamagemapError, ValueError):
    """Something the user gave cannot be used. Names the file, the cause and the fix."""

    def __init__(self, source: str | PathLike[str], cause: str, fix: str) -> None:
        super().__init__(str(source), cause, fix)
        self.source, self.cause, self.fix = str(source), cause, fix

    def __str__(self) -> str:
        return f"{self.source}: {self.cause}. {self.fix}."
