import sys
import textwrap

import pytest
import pytest_asyncio
from lsprotocol import types

from tests.kit.editor import Editor


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def shared_editor():
    capabilities = types.ClientCapabilities(
        workspace=types.WorkspaceClientCapabilities(
            inlay_hint=types.InlayHintWorkspaceClientCapabilities(refresh_support=True)
        ),
        notebook_document=types.NotebookDocumentClientCapabilities(
            types.NotebookDocumentSyncClientCapabilities()
        ),
    )
    editor = await Editor().start(capabilities=capabilities)
    yield editor
    await editor.stop()


@pytest_asyncio.fixture(loop_scope="session")
async def editor(shared_editor):
    """One server for most tests, since starting it takes a second. It watches no files."""
    yield shared_editor
    for uri in shared_editor.versions:
        shared_editor.close(uri)
    errors = list(shared_editor.logs)
    for record in (shared_editor.versions, shared_editor.messages, shared_editor.logs):
        record.clear()
    assert not errors


@pytest_asyncio.fixture(loop_scope="session")
async def start_editor():
    """For a server with other capabilities or options."""
    started = []

    async def start(**options):
        started.append(await Editor().start(**options))
        return started[-1]

    yield start
    for editor in started:
        await editor.stop()


@pytest.fixture
def server_with():
    """The command of a server that first runs some code, to plant a fault or to stop a timer."""

    def command(code):
        start = "from torchlint.cli import main; raise SystemExit(main(['server', '--stdio']))"
        return sys.executable, "-c", f"{textwrap.dedent(code)}\n{start}"

    return command
