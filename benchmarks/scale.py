"""Time at one size and at ten times the lines, for many files and for one long file.

python -m benchmarks.scale

Both are made of renamed copies of torchvision's DenseNet. The time that an empty file takes is
left out, since it would flatter the ratio. The exit status is 1 if a ratio is over the target.
"""

import ast
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.downloads import package
from benchmarks.measure import TORCHLINT, count_lines, measure

TARGET = 12
COPIES = 15
RUNS = 3


def renamed(text: str, number: int) -> str:
    """With definitions of its own, so that no copy hides or reuses another."""
    kinds = (ast.FunctionDef, ast.ClassDef)
    names = [node.name for node in ast.parse(text).body if isinstance(node, kinds)]
    return re.sub(rf"\b({'|'.join(names)})\b", rf"\1_{number}", text)


def many_files(folder: Path, copies: list[str]) -> None:
    for number, text in enumerate(copies):
        (folder / f"model_{number}.py").write_text(text)


def one_file(folder: Path, copies: list[str]) -> None:
    (folder / "models.py").write_text("\n".join(copies))


def cost(write: Callable[[Path, list[str]], None], copies: list[str]) -> tuple[int, float]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write(folder, copies)
        command = [*TORCHLINT, "check", "--isolated", "--no-cache", "--jobs=1", folder]
        runs = [measure(command) for _ in range(RUNS)]
        if runs[0].status not in (0, 1):
            sys.exit(runs[0].errors)
        return count_lines(folder), min(run.cpu_seconds for run in runs)


def main() -> int:
    text = (package("torchvision") / "models" / "densenet.py").read_text()
    copies = [renamed(text, number) for number in range(10 * COPIES)]
    _, start = cost(one_file, ["import torch\n"])
    ratios = []
    for write in (many_files, one_file):
        (few, short), (many, long) = cost(write, copies[:COPIES]), cost(write, copies)
        ratios.append((long - start) / (short - start))
        print(
            f"{write.__name__}: {few:,} lines in {short - start:.2f} CPU s, "
            f"{many:,} in {long - start:.2f}: {ratios[-1]:.1f} times"
        )
    return int(max(ratios) > TARGET)


if __name__ == "__main__":
    sys.exit(main())
