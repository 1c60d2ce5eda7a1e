"""Cells are read top to bottom, each by itself, the way IPython would."""

import codecs
import json
from pathlib import Path

import pytest

from tests.kit.inputs import check, notebook, places
from torchlint.syntax.parse import parse_cells

SETUP = "import torch\nhead = torch.nn.Linear(4, 2)"
USE = "head(torch.zeros(3))"


def findings(folder, content):
    return places(check(folder, content, "model.ipynb"))


BETWEEN = [
    "",
    "%matplotlib inline\n%load_ext autoreload",
    "!echo it's (open",
    "if True:\n    !pip install torch\nelse:\n    %pip install torch",
    "!python train.py \\\n    --epochs 3",
    "files = !ls\na, b = %sx ls",
    "head?\n??torch.zeros\ntorch.nn.*Loss?",
    "await fetch()",
    "pip install torch",
    "%%bash\nfor f in *; do echo $f; done",
    "%%writefile other.py\nhead = None",
    "\n# Saves it.\n%%writefile other.py\nhead = None",
    "%ls\nrest = (7\n% 2)\ntext = '''\n!head = None'''",
    {"cell_type": "markdown", "source": ["head = None"]},
    {"cell_type": "raw", "source": "head = None"},
    {"cell_type": "code", "source": "x = 1\r\ny = 2\r\n"},
    {"cell_type": "code", "source": "SELECT *", "metadata": {"vscode": {"languageId": "sql"}}},
    {"cell_type": "code", "source": "", "outputs": [{"data": {"image/png": "A" * 5_000_000}}]},
]


@pytest.mark.parametrize("cell", BETWEEN, ids=lambda cell: str(cell)[:40])
def test_state_flows_past_any_cell(tmp_path, cell):
    assert findings(tmp_path, notebook(SETUP, cell, USE)) == [("linear-mismatch", 3, 1, 1)]


@pytest.mark.parametrize(
    ("cell", "row", "column"),
    [
        (f"%%time\n{USE}", 2, 1),
        (f"%%capture out\n%%time\n!ls\n{USE}", 4, 1),
        (f"    x = 1\n    {USE}", 2, 5),
        (f"%time {USE}", 1, 7),
        (f"y = %time {USE}", 1, 11),
        (f"!a \\\n  b\nx = '🔥'; {USE}", 3, 10),
    ],
)
def test_a_finding_stands_at_its_place_in_the_cell(tmp_path, cell, row, column):
    assert findings(tmp_path, notebook(SETUP, cell)) == [("linear-mismatch", 2, row, column)]


@pytest.mark.parametrize("cell", ["head = torch.nn.Linear(3, 2)", "head = !ls", "%run other.py"])
def test_a_later_cell_may_rebind(tmp_path, cell):
    assert findings(tmp_path, notebook(SETUP, cell, USE)) == []


def test_a_broken_cell_ends_with_itself(tmp_path):
    found = findings(tmp_path, notebook("x = 1\ny = '''(", SETUP, USE))
    assert found == [("syntax-error", 1, 2, 5), ("linear-mismatch", 3, 1, 1)]


@pytest.mark.parametrize(
    "metadata", [{"kernelspec": {"language": "R"}}, {"language_info": {"name": "julia"}}]
)
def test_another_kernel_is_skipped(tmp_path, metadata):
    assert findings(tmp_path, notebook("x <- c(1, 2) %>% f", **metadata)) == []


def test_other_ways_to_save_a_notebook(tmp_path):
    expected = [("linear-mismatch", 2, 1, 1)]
    windows = notebook(SETUP, USE).replace("\n", "\r\n").encode()
    assert findings(tmp_path, codecs.BOM_UTF8 + windows) == expected
    cells = [{"cell_type": "code", "input": text} for text in (SETUP, USE)]
    assert findings(tmp_path, json.dumps({"worksheets": [{"cells": cells}]})) == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (notebook(SETUP)[:-20], "its JSON is broken"),
        ("", "line 1, column 1"),
        ("[]", "no list of cells"),
        ('{"cells": [1]}', "cell 1 is not an object"),
        (notebook({"cell_type": "code", "source": [1]}), "source of cell 1 is not text"),
        ("version https://git-lfs.github.com/spec/v1", "Git LFS"),
    ],
)
def test_what_is_no_notebook_names_its_cause(tmp_path, content, cause):
    (finding,) = check(tmp_path, content, "model.ipynb")
    assert finding.code == "unreadable-file"
    assert cause in finding.message


def test_the_source_keeps_the_cells_own_text():
    source = parse_cells(Path("model.ipynb"), [(2, "!ls"), (5, "a\r\n%time b")]).source
    assert [source.line_at(2, 1), source.line_at(5, 2)] == ["!ls\n", "%time b\n"]
    assert source.line_at(3, 1) == ""
