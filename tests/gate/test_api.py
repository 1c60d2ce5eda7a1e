import os
import subprocess
import sys

import pytest

import torchlint
from tests.kit.command import BAD, BROKEN_MODEL, ROOT, TRAIN, write
from torchlint.cli import COMMANDS, main


def test_check(project):
    write({"a.py": BAD, "sub/b.py": BAD})
    first, second = torchlint.check(".")
    assert (first.code, first.severity, first.span.start.row) == ("linear-mismatch", "error", 4)
    assert (first.path, second.path) == (project / "a.py", project / "sub/b.py")
    assert torchlint.check([project / "sub"]) == torchlint.check(exclude=["a.py"]) == [second]
    assert torchlint.check(ignore=["shapes"]) == torchlint.check([]) == []
    assert sorted(os.listdir()) == ["a.py", "sub"]


def test_check_source_stands_where_its_name_says():
    write({"sub/model.py": BROKEN_MODEL})
    assert torchlint.check_source(TRAIN) == []
    assert len(torchlint.check_source(TRAIN, filename="sub/train.py")) == 1
    write({"sub/torchlint.toml": 'ignore = ["shapes"]'})
    assert torchlint.check_source(TRAIN, filename="sub/train.py") == []


def test_wrong_calls():
    with pytest.raises(FileNotFoundError, match="nowhere"):
        torchlint.check("nowhere")
    with pytest.raises(ValueError, match="did you mean `shapes`"):
        torchlint.check_source("", select=["shape"])


def test_importing_the_package_imports_nothing_else():
    program = "import sys; s = set(sys.modules); import torchlint; print(*set(sys.modules) - s)"
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT) == b"torchlint\n"


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(name, capsys):
    for arguments in (["--help"], [name, "--help"]):
        with pytest.raises(SystemExit, match="0"):
            main(arguments)
        assert name in capsys.readouterr().out
