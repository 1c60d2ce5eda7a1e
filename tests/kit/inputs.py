"""A small program with one known finding, to save in different ways."""

import json

import torchlint

PROGRAM = """\
import torch
from torch import nn


def run():
    head = nn.Linear(4, 2)
    return head(torch.zeros(1, 3))
"""
FINDING = ("linear-mismatch", 7, 12)


def check(folder, content, name="model.py"):
    """Writes a file as it is given, and checks it."""
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return torchlint.check([folder / name])


def places(findings):
    """Each finding's code, its cell if it has one, and its row and column."""
    return [
        (f.code, *([f.span.cell] if f.span.cell else []), f.span.start.row, f.span.start.column)
        for f in findings
    ]


def notebook(*cells, **metadata):
    """A cell is the text of a code cell, or its whole JSON object."""
    objects = [
        {"cell_type": "code", "metadata": {}, "outputs": [], "source": cell.splitlines(True)}
        if isinstance(cell, str)
        else cell
        for cell in cells
    ]
    return json.dumps({"cells": objects, "metadata": metadata, "nbformat": 4}, indent=1)
