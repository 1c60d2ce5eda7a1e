"""Runs the command line on a small project in the working folder."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]

PREAMBLE = "import torch\nfrom torch import nn\nhead = nn.Linear(400, 120)\n"
MISTAKE = "head(torch.randn(64, 576))\n"
BAD = PREAMBLE + MISTAKE
GOOD = BAD.replace("400", "576")
# It has a safe fix, which leaves `x = 1`.
UNUSED = "x = 1  # torchlint: ignore[linear-mismatch]\n"

MODEL = "from torch import nn\n\ndef build():\n    return nn.Linear(576, 10)\n"
BROKEN_MODEL = MODEL.replace("576", "400")
TRAIN = "import torch\nfrom model import build\n\nbuild()(torch.randn(64, 576))\n"


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def write(files):
    for name, content in files.items():
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def notebook(*cells):
    code = [{"cell_type": "code", "source": text.splitlines(True), "outputs": []} for text in cells]
    title = {"cell_type": "markdown", "source": ["# Title"]}
    return json.dumps({"cells": [title, *code], "metadata": {}, "nbformat": 4}, indent=1)


def start(*arguments, before="", **options):
    """In a process of its own, which first runs the Python code `before`."""
    program = f"import sys\n{before}\nfrom torchlint.cli import main\nsys.exit(main())"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [sys.executable, "-P", "-c", program, *arguments]
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    return subprocess.Popen(command, env=environment, **pipes | options)


def spawn(*arguments, **options):
    with start(*arguments, **options) as process:
        try:
            out, err = process.communicate(timeout=120)
        finally:
            process.kill()
    return Outcome(process.returncode, out, err)
