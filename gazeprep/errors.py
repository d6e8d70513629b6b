"""The two ways in which bad input is reported."""


class GazeError(Exception):
    """A mistake that the user can put right. The message names the cause and the way out."""


class UnusableFrame(GazeError):
    """One frame cannot become a strip. A run lists it under `reason` and carries on."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}" if self.detail else self.reason


def printable(text: object) -> str:
    """A file name's bytes that are not UTF-8 become escapes, such as `\\xe9`."""
    return str(text).encode(errors="surrogateescape").decode(errors="backslashreplace")
