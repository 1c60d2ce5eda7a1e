from pathlib import Path

import pytest

from tests.kit.cases import Case, mismatches, read_cases

FOLDER = Path(__file__).parent / "cases"
CASES = [
    pytest.param(case, id=f"{path.relative_to(FOLDER).with_suffix('')}: {case.name}")
    for path in sorted(FOLDER.rglob("*.md"))
    for case in read_cases(path)
]


@pytest.mark.parametrize("case", CASES)
def test_case(case, tmp_path):
    assert case.files
    assert mismatches(case, tmp_path) == []


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("nn.Linear(2, 3)(torch.ones(4))", "extra error linear-mismatch"),
        ("nn.Linear(2, 3)(torch.ones(2))  # error: linear-mismatch", "missing error"),
        ("nn.Linear(2, 3)(torch.ones(2))  # <- linear-mismatch", "missing linear-mismatch"),
        ("x = 1  # reveal: 2", "reveals 1"),
    ],
)
def test_the_kit_fails_a_wrong_case(line, complaint, tmp_path):
    case = Case("", {"main.py": f"import torch\nfrom torch import nn\n{line}"}, ["shapes"])
    (problem,) = mismatches(case, tmp_path)
    assert complaint in problem
