"""The one error that reading a bill raises."""

DOWNLOAD_AGAIN = "Download the bill again and use it as it comes."


class BillError(Exception):
    """A bill cannot be trusted. The message names the line, the cause and the fix."""

    def __init__(self, cause: str, fix: str = DOWNLOAD_AGAIN, line: int | None = None) -> None:
        super().__init__(cause, fix, line)
        self.cause = cause
        self.fix = fix
        self.line = line

    def __str__(self) -> str:
        where = f"Line {self.line}: " if self.line else ""
        return f"{where}{self.cause}. {self.fix}"


def cut_off(line: int) -> BillError:
    return BillError(
        "The file ends before the channel's totals do, so it is cut off or they were deleted",
        line=line,
    )


def quoted(text: str) -> str:
    """A file's own text, short and without control characters, for a message."""
    return repr(text if len(text) <= 60 else text[:60] + "…")
