"""Diagnostics follow the text of files, whatever it holds and however it is named."""

import pytest
from lsprotocol import types

from tests.kit.editor import MISMATCH, MODEL, SCRIPT, between, change, command_line
from torchlint.corpus import discussions_of

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def test_open_change_and_close(editor, tmp_path):
    uri = await editor.open(tmp_path / "train.py", MISMATCH)
    [found] = editor.diagnostics(uri)
    assert (found.source, found.code) == ("torchlint", "linear-mismatch")
    assert found.severity == types.DiagnosticSeverity.Error
    assert found.range == between((5, 0), (5, 11))
    assert found.code_description.href == discussions_of("linear-mismatch")[0].url
    assert (uri, 3) in [
        (r.location.uri, r.location.range.start.line) for r in found.related_information
    ]

    assert not await editor.edit(uri, (3, 17), (3, 20), "576")
    assert await editor.edit(uri, (3, 17), (3, 20), "100")
    editor.close(uri)
    await editor.shows(uri)


@pytest.mark.parametrize(("encoding", "units"), [("utf-8", 6), ("utf-16", 3), ("utf-32", 2)])
async def test_emoji_before_the_cursor(start_editor, tmp_path, encoding, units):
    general = types.GeneralClientCapabilities(position_encodings=[encoding])
    editor = await start_editor(capabilities=types.ClientCapabilities(general=general))
    assert editor.capabilities.position_encoding == encoding
    (tmp_path / "model.py").write_text(MODEL.replace("return", '"🔥é"; return'), "utf-8")
    text = SCRIPT.replace("batch =", '"🔥é"; batch =').replace("Net()", '"🔥é"; Net()')
    uri = await editor.open(tmp_path / "train.py", text)
    shift = len('""; ') + units

    [found] = editor.diagnostics(uri)
    assert found.range == between((4, shift), (4, shift + len("Net()(batch)")))
    assert found.related_information[0].location.range.start.character == shift + 15
    assert await editor.hints(uri) == [(3, shift + 5, ": float32[64, 576]")]
    assert "linear-mismatch" in await editor.hover(uri, 4, shift)
    assert await editor.hover(uri, 4, shift - 1) is None
    assert not await editor.edit(uri, (3, shift + 24), (3, shift + 27), "400")
    assert await editor.hints(uri) == [(3, shift + 5, ": float32[64, 400]")]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
async def test_only_three_things_end_a_line(editor, tmp_path, line_end):
    text = ("# a\fb\u2028c\x85d\n" + MISMATCH).replace("\n", line_end)
    uri = await editor.open(tmp_path / "train.py", text)
    assert editor.diagnostics(uri)[0].range == between((6, 0), (6, 11))
    assert not await editor.edit(uri, (4, 17), (4, 20), "576")
    assert await editor.hints(uri) == [(5, 5, ": float32[64, 576]")]


async def test_a_position_past_the_end_means_the_end(editor, tmp_path):
    uri = await editor.open(tmp_path / "train.py", MISMATCH)
    assert not await editor.edit(uri, (4, 999), (4, 999), "; batch = torch.randn(1, 400)")
    [found] = await editor.edit(uri, (99, 0), (99, 0), "head(torch.randn(3))")
    assert found.range.start.line == 6


@pytest.mark.parametrize(
    "uri",
    [
        "untitled:Untitled-1",
        "vscode-vfs://github/owner/repo/train.py",
        "file:///no/such%20dir/%C3%A9%25.py",
    ],
)
async def test_a_document_that_is_not_on_disk(editor, uri):
    await editor.open(uri, MISMATCH)
    [found] = editor.diagnostics(uri)
    assert {note.location.uri for note in found.related_information} == {uri}


async def test_two_spellings_of_a_drive_are_one_file(editor):
    uri = await editor.open("file:///c%3A/work/train.py", MISMATCH)
    editor.versions["file:///C:/work/train.py"] = 1
    editor.send("file:///C:/work/train.py", change((3, 17), (3, 20), "576"))
    await editor.shows(uri)
    assert await editor.hints("file:///c:/work/train.py") == [(4, 5, ": float32[64, 576]")]


async def test_a_notebook_shown_as_a_script(editor, tmp_path):
    uri = await editor.open(tmp_path / "lab.ipynb", "# %%\n" + MISMATCH)
    assert editor.codes(uri) == ["linear-mismatch"]


async def test_a_burst_of_edits_is_analysed_a_few_times(editor, tmp_path):
    path = tmp_path / "train.py"
    uri = await editor.open(path, MISMATCH)
    for width in range(600, 900):
        editor.send(uri, change((3, 17), (3, 20), str(width)))
    await editor.current(uri)
    versions = [published.version for published in editor.published[uri]]
    assert versions == sorted(versions)
    assert len(versions) < 30
    path.write_text(MISMATCH.replace("400", "899"))
    assert editor.findings(uri) == command_line(path)


async def test_syntax_errors_are_left_to_the_python_server(editor, tmp_path):
    uri = await editor.open(tmp_path / "train.py", MISMATCH + "def broken(:\n    pass\n")
    assert editor.codes(uri) == ["linear-mismatch"]


@pytest.mark.parametrize(
    ("line", "codes"),
    [("+".join(["batch"] * 600), ["linear-mismatch"]), ("[" * 3000 + "]" * 3000, ["too-complex"])],
    ids=["long sum", "deep nesting"],
)
async def test_deep_code_does_not_overflow_the_worker(editor, tmp_path, line, codes):
    uri = await editor.open(tmp_path / "train.py", f"{MISMATCH}total = {line}\n")
    assert set(codes) <= set(editor.codes(uri))


async def test_messages_about_a_document_that_is_not_open(editor, tmp_path):
    (tmp_path / "closed.py").write_text(MISMATCH)
    uri = (tmp_path / "closed.py").as_uri()
    editor.send(uri, change((0, 0), (0, 0), "x"))
    editor.close(uri)
    assert await editor.hover(uri, 5, 1) is None
    assert not await editor.hints(uri)
    assert not await editor.actions(uri, 5, 1)
    assert not editor.published[uri]
