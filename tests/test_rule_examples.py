"""Every rule's examples, checked by torchlint and judged by real torch."""

from pathlib import Path
from textwrap import dedent

import pytest

from tests.kit.cases import check_files
from tests.kit.real_torch import run_program
from torchlint.checks import all_rules

RULES = all_rules()
each_rule = pytest.mark.parametrize("rule", RULES.values(), ids=RULES)


@pytest.fixture(autouse=True)
def _in_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@each_rule
def test_the_bad_example_is_reported(rule, tmp_path):
    findings, _ = check_files(tmp_path, {"main.py": dedent(rule.bad)}, [rule.name])
    assert findings


@each_rule
def test_the_good_example_is_clean_and_runs(rule, tmp_path):
    names = [other.name for other in RULES.values() if other.default or other is rule]
    findings, _ = check_files(tmp_path, {"main.py": dedent(rule.good)}, names)
    assert findings == []
    run_program(rule.good)


@each_rule
def test_torch_confirms_the_mistake(rule):
    if rule.shown_by == "error":
        with pytest.raises(Exception) as caught:
            run_program(rule.bad)
        assert f"{caught.typename}: {caught.value}".startswith(rule.errors[0])
    else:
        assert rule.shown_by in ("harm", "gpu")
        tests = "".join(p.read_text() for p in (Path(__file__).parent / "harm").glob("*.py"))
        assert f"def test_{rule.name.replace('-', '_')}" in tests
