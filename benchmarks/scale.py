"""Time at one size and at ten times the lines, for many files and for one long file.

python -m benchmarks.scale

Both are made of renamed copies of torchvision's DenseNet. The time that an empty file takes is
left out, since it would flatter the ratio. The exit status is 1 if a ratio is over the target.
"""

import ast
import re
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import mean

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


def costs(write: Callable[[Path, list[str]], None], copies: list[str]) -> list[tuple[int, float]]:
    """Lines and mean CPU seconds: of an empty file, of a tenth of the copies, and of all."""
    with tempfile.TemporaryDirectory() as name:
        folders = [Path(name, size) for size in ("empty", "short", "long")]
        for folder, texts in zip(
            folders, (["import torch\n"], copies[:COPIES], copies), strict=True
        ):
            folder.mkdir()
            write(folder, texts)
        empty, short, long = folders
        seconds: dict[Path, list[float]] = defaultdict(list)
        # In turns and for equally long, since the best of short runs would catch a quiet moment.
        for folder in [empty, *[short] * 4, long, *[short] * 4] * RUNS:
            run = measure([*TORCHLINT, "check", "--isolated", "--no-cache", "--jobs=1", folder])
            if run.status not in (0, 1):
                sys.exit(run.errors)
            seconds[folder].append(run.cpu_seconds)
        return [(count_lines(folder), mean(seconds[folder])) for folder in folders]


def main() -> int:
    text = (package("torchvision") / "models" / "densenet.py").read_text()
    copies = [renamed(text, number) for number in range(10 * COPIES)]
    ratios = []
    for write in (many_files, one_file):
        (_, start), (few, short), (many, long) = costs(write, copies)
        ratios.append((long - start) / (short - start))
        print(
            f"{write.__name__}: {few:,} lines in {short - start:.2f} CPU s, "
            f"{many:,} in {long - start:.2f}: {ratios[-1]:.1f} times"
        )
    return int(max(ratios) > TARGET)


if __name__ == "__main__":
    sys.exit(main())
