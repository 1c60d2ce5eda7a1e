"""pygls without its copy of the documents, on a standard output that nothing else can reach."""

from __future__ import annotations

import os
import sys
from concurrent.futures import Future
from typing import Any, BinaryIO

from pygls.protocol import LanguageServerProtocol

_KEPT_BY_US = ("textDocument/did", "notebookDocument/did")


class Protocol(LanguageServerProtocol):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        # pygls also breaks lines at form feeds and U+2028, so edits would land on the wrong line.
        for method in list(self.fm.builtin_features):
            if method.startswith(_KEPT_BY_US):
                del self.fm.builtin_features[method]

    def _check_handler_result(self, future: Future[Any]) -> None:
        super()._check_handler_result(future)
        # pygls would keep the future of each such notification for ever.
        for key in [key for key, known in self._request_futures.items() if known is future]:
            del self._request_futures[key]


def claim_stdout() -> BinaryIO:
    """Whatever is printed from now on goes to standard error, and cannot corrupt the protocol."""
    sys.stdout.flush()
    channel = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return channel
