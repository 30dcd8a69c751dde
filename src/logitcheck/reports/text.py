"""Other people's text, made safe to show, and aligned columns."""

from collections.abc import Sequence


def printable(text: str) -> str:
    """Escapes whatever a terminal or an XML parser would act on. Line breaks are escaped too."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def printable_lines(text: str) -> list[str]:
    return [
        printable(line.expandtabs(4)) for line in text.rstrip().replace("\r\n", "\n").split("\n")
    ]


def columns(rows: Sequence[Sequence[str]], left: Sequence[int] = (0,)) -> list[str]:
    """Cells are aligned to the right, except in the columns listed in `left`."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            cell.ljust(width) if at in left else cell.rjust(width)
            for at, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    ]


def inert(line: str) -> str:
    """GitHub Actions obeys a log line that starts with :: or holds ##[."""
    return (f"'{line}" if line.lstrip().startswith("::") else line).replace("##[", "## [")
