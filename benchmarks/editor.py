"""What the language server costs: an edit, the first diagnostic, and memory over many edits.

python -m benchmarks.editor [--edits 5000] [FILE...]
"""

import argparse
import ast
import asyncio
import statistics
import sys
import time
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
ROUNDS, EDITS_IN_A_ROUND = 3, 10
TYPED = "; x = torch.flatten(self.norm(x), 1)"
# Waiting for more edits costs no CPU, and would only make the memory run slow.
WITHOUT_DEBOUNCE = (
    "from torchlint.server import app, session; session.DEBOUNCE = 0; exit(app.serve())"
)


class Typing:
    """Rewrites one line in each `forward` in turn, and asks for the hints as an editor does."""

    def __init__(self, editor: Editor, uri: str, text: str) -> None:
        self.editor, self.uri, self.count = editor, uri, 0
        self.lines = text.split("\n")
        self.process = psutil.Process(editor.process_id)
        self.rows = [
            node.body[-1].end_lineno - 1
            for node in ast.walk(ast.parse(text))
            if isinstance(node, ast.FunctionDef) and node.name == "forward"
        ] or [len(self.lines) - 1]

    @property
    def cpu_seconds(self) -> float:
        return sum(self.process.cpu_times()[:2])

    async def edit(self, times: int, ending: str = "") -> None:
        for _ in range(times):
            row = self.rows[self.count // 10 % len(self.rows)]
            end = (row, len(self.lines[row]))
            self.count += 1
            await self.editor.edit(self.uri, end, (row, 9999), f"; edit_{self.count}{ending}")
            await self.editor.hints(self.uri, (row, 0), (row + 60, 0))
            if ending and self.count % 10 == 0:
                await self.editor.edit(self.uri, end, (row, 9999), "")

    async def cpu_seconds_of_an_edit(self, ending: str = "") -> float:
        before, version = self.cpu_seconds, self.editor.versions[self.uri]
        await self.edit(EDITS_IN_A_ROUND, ending)
        spent = self.cpu_seconds - before
        return spent / (self.editor.versions[self.uri] - version)

    async def cpu_seconds_of_a_keystroke(self) -> float:
        """Over a typed line, with the analyses at its start and at the pause after it."""
        row = self.rows[0]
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
    for _ in range(5):
        libcst.parse_module(text)
    return (time.process_time() - started) / 5


async def speed(path: Path) -> None:
    text = path.read_text("utf-8")
    started = time.perf_counter()
    editor = await Editor().start()
    uri = await editor.open(path, text)
    first = time.perf_counter() - started
    typing = Typing(editor, uri, text)
    start = f"{first:.2f} s, {typing.cpu_seconds:.2f} s CPU"
    await typing.edit(10, " = (")
    rounds = [
        (
            cpu_seconds_of_libcst(text),
            await typing.cpu_seconds_of_an_edit(),
            await typing.cpu_seconds_of_an_edit(" = ("),
            await typing.cpu_seconds_of_a_keystroke(),
        )
        for _ in range(ROUNDS)
    ]
    await stop(editor)
    parse, *edits = map(statistics.median, zip(*rounds, strict=True))
    costs = " | ".join(f"{cost * 1000:.0f} ms, {cost / parse:.2f}x" for cost in edits)
    lines = text.count("\n")
    print(f"| {path.name} | {lines} | {start} | {parse * 1000:.0f} ms | {costs} |", flush=True)


async def memory(path: Path, edits: int) -> None:
    editor = await Editor().start((sys.executable, "-c", WITHOUT_DEBOUNCE))
    typing = Typing(editor, await editor.open(path), path.read_text("utf-8"))
    print(f"\n| Edits of {path.name} | Resident memory |\n|---|---|")
    for _ in range(10):
        await typing.edit(edits // 10)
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
    print("| File | Lines | First diagnostic | libcst parse | Line | Broken line | Keystroke |")
    print("|---|---|---|---|---|---|---|")
    for file in files:
        asyncio.run(speed(file))
    if args.edits:
        asyncio.run(memory(files[0], args.edits))


if __name__ == "__main__":
    main()
