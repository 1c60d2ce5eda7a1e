"""What the language server costs: an edit, the first diagnostic, and memory over many edits.

python -m benchmarks.editor [--edits 5000] [FILE...]
"""

import argparse
import ast
import asyncio
import statistics
import sys
import time
from itertools import cycle, islice
from pathlib import Path

import libcst
import psutil

from benchmarks.downloads import package
from tests.kit.editor import Editor

MODELS = [
    ("torchvision", "models/resnet.py"),
    ("torchvision", "models/swin_transformer.py"),
    ("timm", "models/hiera.py"),
    ("transformers", "models/gpt2/modeling_gpt2.py"),
]
EDITS_OF_A_LINE, SAMPLED_LINES = 10, 25
STATEMENT, BROKEN, COMMENT = "; edit_{}", "; edit_{} = (", "  # edit {}"
TYPED = "; x = torch.flatten(self.norm(x), 1)"
# Waiting for more edits costs no CPU, and would only make the memory run slow.
WITHOUT_DEBOUNCE = (
    "from torchlint.server import app, session; session.DEBOUNCE = 0; exit(app.serve())"
)


class Typing:
    """Rewrites the ends of lines, and asks for the hints as an editor does."""

    def __init__(self, editor: Editor, uri: str, text: str) -> None:
        self.editor, self.uri, self.count = editor, uri, 0
        self.lines = text.split("\n")
        self.process = psutil.Process(editor.process_id)
        self.forwards = [
            node.body[-1].end_lineno - 1
            for node in ast.walk(ast.parse(text))
            if isinstance(node, ast.FunctionDef) and node.name == "forward"
        ] or [len(self.lines) - 1]
        filled = [row for row, line in enumerate(self.lines) if line[-1:] not in ("", "\\")]
        self.anywhere = filled[:: max(1, len(filled) // SAMPLED_LINES)]

    @property
    def cpu_seconds(self) -> float:
        return sum(self.process.cpu_times()[:2])

    async def cpu_seconds_of_an_edit(self, row: int, ending: str) -> float:
        """The mean over some edits of one line, the last of which restores it."""
        before = self.cpu_seconds
        for left in reversed(range(EDITS_OF_A_LINE)):
            self.count += 1
            new = ending.format(self.count) if left else ""
            await self.editor.edit(self.uri, (row, len(self.lines[row])), (row, 9999), new)
            await self.editor.hints(self.uri, (row, 0), (row + 60, 0))
        return (self.cpu_seconds - before) / EDITS_OF_A_LINE

    async def costs(self, rows: list[int], ending: str) -> list[float]:
        """In parses by libcst, each timed beside its edits, since the machine's speed drifts."""
        text = "\n".join(self.lines)
        return [
            await self.cpu_seconds_of_an_edit(row, ending) / cpu_seconds_of_libcst(text)
            for row in rows
        ]

    async def cpu_seconds_of_a_keystroke(self) -> float:
        """Over a typed line, with the analyses at its start and at the pause after it."""
        row = self.forwards[0]
        end, before = len(self.lines[row]), self.cpu_seconds
        await self.editor.edit(self.uri, (row, end), (row, 9999), TYPED[:3])
        for column, key in enumerate(TYPED[3:], end + 3):
            await self.editor.edit(self.uri, (row, column), (row, column), key)
            await self.editor.hints(self.uri, (row, 0), (row + 60, 0))
        published = self.editor.published[self.uri]
        await self.editor.until(lambda: published[-2].version == published[-1].version)
        return (self.cpu_seconds - before) / (len(TYPED) - 2)


def cpu_seconds_of_libcst(text: str) -> float:
    started = time.process_time()
    for _ in range(3):
        libcst.parse_module(text)
    return (time.process_time() - started) / 3


async def speed(path: Path) -> None:
    text = path.read_text("utf-8")
    started = time.perf_counter()
    editor = await Editor().start()
    uri = await editor.open(path, text)
    first = time.perf_counter() - started
    typing = Typing(editor, uri, text)
    start = f"{first:.2f} s, {typing.cpu_seconds:.2f} s CPU"
    # The first syntax error has the parsers for broken code imported.
    await typing.cpu_seconds_of_an_edit(typing.forwards[0], BROKEN)
    columns = [
        await typing.costs(typing.forwards, STATEMENT),
        await typing.costs(typing.forwards, BROKEN),
        await typing.costs(typing.anywhere, COMMENT),
    ]
    keystroke, parse = await typing.cpu_seconds_of_a_keystroke(), cpu_seconds_of_libcst(text)
    await stop(editor)
    costs = " | ".join(f"{statistics.mean(each):.2f} ({max(each):.2f})" for each in columns)
    print(
        f"| {path.name} | {len(typing.lines) - 1} | {start} | {parse * 1000:.0f} ms | {costs} "
        f"| {keystroke / parse:.2f} |",
        flush=True,
    )


async def memory(path: Path, edits: int) -> None:
    editor = await Editor().start((sys.executable, "-c", WITHOUT_DEBOUNCE))
    typing = Typing(editor, await editor.open(path), path.read_text("utf-8"))
    print(f"\n| Edits of {path.name} | Resident memory |\n|---|---|")
    rows = cycle([*typing.forwards, *typing.anywhere])
    for _ in range(10):
        for row in islice(rows, edits // 10 // EDITS_OF_A_LINE):
            await typing.cpu_seconds_of_an_edit(row, COMMENT)
        print(f"| {typing.count} | {typing.process.memory_info().rss / 2**20:.0f} MB |", flush=True)
    await stop(editor)


async def stop(editor: Editor) -> None:
    await editor.stop()
    if editor.logs:
        sys.exit("\n".join(editor.logs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="default: four 1,000-line models")
    parser.add_argument("--edits", type=int, default=5000, help="for memory, on the first file")
    args = parser.parse_args()
    files = [file.absolute() for file in args.files] or [package(p) / name for p, name in MODELS]
    print("Mean (and worst) cost of an edit, in parses by libcst\n")
    print("| File | Lines | First diagnostic | Parse | `forward` | Broken | Any line | Keystroke |")
    print("|---|---|---|---|---|---|---|---|")
    for file in files:
        asyncio.run(speed(file))
    if args.edits:
        asyncio.run(memory(files[0], args.edits))


if __name__ == "__main__":
    main()
