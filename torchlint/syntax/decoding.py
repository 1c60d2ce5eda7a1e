"""From bytes to text, the way Python reads a source file."""

from __future__ import annotations

import codecs
import re
import stat
import tokenize
from pathlib import Path

from torchlint.syntax import limits
from torchlint.syntax.problems import Refusal

_WIDE_MARKS = {
    codecs.BOM_UTF32_LE: "UTF-32",
    codecs.BOM_UTF32_BE: "UTF-32",
    codecs.BOM_UTF16_LE: "UTF-16",
    codecs.BOM_UTF16_BE: "UTF-16",
}
_FIRST_LINES = re.compile(rb"([^\r\n]*)(?:\r\n?|\n)?([^\r\n]*)")
_SURROGATE = re.compile("[\ud800-\udfff]")


def read(path: Path) -> bytes:
    try:
        status = path.stat()
        # Opening a FIFO would wait for a writer.
        if not stat.S_ISREG(status.st_mode):
            raise Refusal("unreadable-file", "it is not a regular file")
        limits.check_size(status.st_size, is_notebook=is_notebook(path))
        return path.read_bytes()
    except FileNotFoundError:
        cause = "it is a link to a missing file" if path.is_symlink() else "there is no such file"
        raise Refusal("unreadable-file", cause) from None
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise Refusal("unreadable-file", f"it cannot be opened: {cause.lower()}") from None


def is_notebook(path: Path) -> bool:
    return path.suffix.lower() == ".ipynb"


def encoding_of(path: Path, data: bytes) -> str:
    """A codec that reads the file, and that writes its byte-order mark back."""
    for mark, name in _WIDE_MARKS.items():
        if data.startswith(mark):
            reader = "Jupyter" if is_notebook(path) else "Python"
            message = f"it is saved as {name}, which {reader} does not read; save it as UTF-8"
            raise Refusal("unreadable-file", message)
    if is_notebook(path):
        return "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8"
    first = _FIRST_LINES.match(data)
    assert first is not None
    # The line that names an encoding may itself hold text in that encoding.
    lines = (line.decode(errors="replace").encode() + b"\n" for line in first.groups())
    try:
        return tokenize.detect_encoding(lines.__next__)[0]
    except SyntaxError as error:
        raise Refusal("unreadable-file", f"its coding line is wrong: {error.msg}") from None


def decode(path: Path, data: bytes) -> str:
    """The text, with its own line ends."""
    encoding = encoding_of(path, data)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        name = encoding.removesuffix("-sig").upper()
        before = error.object[: error.start].decode("latin-1")
        message = f"byte 0x{error.object[error.start]:02x} is not valid {name}; save it as UTF-8"
        raise Refusal("unreadable-file", message, normalise(before).count("\n") + 1) from None
    except (LookupError, ValueError):
        message = f"its coding line names {encoding}, which does not give text"
        raise Refusal("unreadable-file", message) from None


def normalise(text: str) -> str:
    """The same rows and columns, with LF line ends and only what UTF-8 can hold."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)
