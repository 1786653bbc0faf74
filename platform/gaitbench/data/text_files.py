"""Decodes text files, whichever encoding the user's editor or spreadsheet saved them in."""

from pathlib import Path

HEADER_BYTES = 2**14


def _decode(content: bytes) -> str:
    from charset_normalizer import from_bytes

    if content.isascii() and b"\0" not in content:  # Detection takes seconds on a large file.
        text = content.decode()
    else:
        match = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
        text = str(match) if match else content.decode("latin-1")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path) -> str:
    """Return the content of `path`, with LF line endings."""
    return _decode(path.read_bytes())


def read_header_lines(path: Path) -> list[str]:
    """Return the lines in the first HEADER_BYTES of `path`."""
    with path.open("rb") as file:
        return _decode(file.read(HEADER_BYTES)).split("\n")
