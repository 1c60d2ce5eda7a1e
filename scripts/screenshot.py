"""Makes docs/screenshot.png in real VS Code. Run scripts/setup_editors.sh first.

python -m scripts.screenshot
"""

import tempfile
from pathlib import Path

from playwright.sync_api import expect

from tests.kit.tools import ROOT, launcher
from tests.kit.vscode import vscode

PROGRAM = """\
import torch
import torch.nn.functional as F
from torch import nn


class LeNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(3, 6, 5)
        self.conv2 = nn.Conv2d(6, 16, 5)
        self.fc = nn.Linear(16 * 5 * 5, 10)

    def forward(self, x):
        x = F.max_pool2d(F.relu(self.conv1(x)), 2)
        x = F.max_pool2d(F.relu(self.conv2(x)), 2)
        x = torch.flatten(x, 1)
        return self.fc(x)


images = torch.randn(64, 3, 36, 36)
LeNet()(images)
"""
SETTINGS = {
    "breadcrumbs.enabled": False,
    "editor.hover.above": False,
    "editor.lightbulb.enabled": "off",
    "editor.occurrencesHighlight": "off",
    "editor.stickyScroll.enabled": False,
    "workbench.activityBar.location": "hidden",
}


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        workspace, state = Path(scratch, "lenet"), Path(scratch, "state")
        workspace.mkdir()
        (workspace / "model.py").write_text(PROGRAM)
        settings = SETTINGS | {"torchlint.path": str(launcher(Path(scratch)))}
        with vscode(workspace, state, settings=settings, size=(1000, 860), scale=1.5) as window:
            window.open("model.py")
            window.page.keyboard.press("Control+B")
            expect(window.code("x: float32[64, 576]")).to_be_visible()
            hover = window.hover_over_squiggle()
            expect(hover.locator("li a").first).to_be_attached()
            box = hover.bounding_box()
            clip = {"x": 0, "y": 35, "width": 1000, "height": box["y"] + box["height"] - 20}
            window.page.screenshot(path=ROOT / "docs" / "screenshot.png", clip=clip)


if __name__ == "__main__":
    main()
