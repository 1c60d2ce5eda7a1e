"""The server as a process: it stays responsive, survives its own faults, and ends."""

import asyncio
import subprocess

import pytest

from tests.kit.editor import MISMATCH, PATIENCE, TORCHLINT, change

pytestmark = pytest.mark.asyncio(loop_scope="session")

# A rule that misbehaves when the program assigns to one of three names.
FAULTY_RULE = """
    import time
    from torchlint.analysis.events import EntryFinished, NameAssigned
    from torchlint.checks import all_rules

    @all_rules()["linear-mismatch"].on(NameAssigned)
    def misbehave(event, run):
        name = getattr(event.target, "id", "")
        if name == "crash":
            raise ZeroDivisionError("planted")
        if name == "chatter":
            print("Content-Length: 5\\r\\n\\r\\nnoise", flush=True)
        if name == "endless":
            open(event.value.value, "w").close()
            while True:
                time.sleep(0.01)
                run.emit(EntryFinished())
        return ()
"""


async def test_an_internal_error_is_told_once_and_the_server_goes_on(
    start_editor, server_with, tmp_path
):
    editor = await start_editor(command=server_with(FAULTY_RULE))
    uri = await editor.open(tmp_path / "train.py", MISMATCH)
    for _ in range(2):
        editor.send(uri, change((0, 0), (0, 0), "crash = 1\n"))
        await editor.shows(uri)
        assert await editor.rewrite(uri, "chatter = 1\n" + MISMATCH)
    [message], [log] = editor.messages, editor.logs
    assert "internal error" in message
    assert "train.py" in message
    assert "ZeroDivisionError: planted" in log


async def begin_endless_analysis(editor, uri, folder):
    begun = folder / "begun"
    begun.unlink(missing_ok=True)
    editor.send(uri, change((0, 0), (0, 0), f"endless = {str(begun)!r}\n"))
    async with asyncio.timeout(PATIENCE):
        while not begun.exists():
            await asyncio.sleep(0.02)


async def test_a_long_analysis_blocks_nothing_and_is_dropped(start_editor, server_with, tmp_path):
    editor = await start_editor(command=server_with(FAULTY_RULE))
    other = await editor.open(tmp_path / "other.py", MISMATCH)
    uri = await editor.open(tmp_path / "train.py", MISMATCH)
    await begin_endless_analysis(editor, uri, tmp_path)
    assert await editor.hints(other)
    assert await editor.rewrite(uri, MISMATCH)
    assert [published.version for published in editor.published[uri]] == [1, 3]

    await begin_endless_analysis(editor, uri, tmp_path)
    await editor.stop()
    assert editor.client._server.returncode == 0


async def test_it_ends_when_the_client_goes_away():
    done = subprocess.run([*TORCHLINT, "server"], input=b"", capture_output=True, timeout=PATIENCE)
    assert (done.returncode, done.stdout, done.stderr) == (1, b"", b"")
