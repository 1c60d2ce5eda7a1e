"""Between the client's URIs and the paths that the analysis works with."""

from __future__ import annotations

import os
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

from pygls.uris import to_fs_path

_DRIVE = re.compile(r"^file:///[A-Z]:")


def canonical(uri: str) -> str:
    """The same for every spelling of a URI, such as `file:///c%3A/` and `file:///C:/`."""
    return _DRIVE.sub(lambda drive: drive[0].lower(), unquote(uri))


def file_path(uri: str) -> Path | None:
    path = to_fs_path(uri)
    return None if path is None else Path(os.path.abspath(path))


def path_of(uri: str, workspace: Path) -> Path:
    """Where a document lies, or is taken to lie if it is not a file."""
    if (path := file_path(uri)) is not None:
        return path
    scheme, host, name, *_ = urlsplit(uri)
    if scheme == "untitled":
        # It gets the workspace's settings and imports, unless it has been given a path already.
        return workspace / unquote(name)
    # Apart from the disk, but beside the other open documents of its virtual folder.
    return Path(workspace.anchor, f"<{scheme}>", host, unquote(name).lstrip("/"))
