// `torchlint why` for the selection or the clipboard, shown as a Markdown preview.
import * as vscode from "vscode";
import { RequestType } from "vscode-languageclient/node";
import type { Server } from "./server";

const WHY = new RequestType<{ text: string }, { markdown: string }, void>("torchlint/why");
const PAGE = vscode.Uri.from({ scheme: "torchlint", path: "/Why this error.md" });

export class Explanations implements vscode.Disposable {
  private markdown = "";
  private readonly changed = new vscode.EventEmitter<vscode.Uri>();
  private readonly provider = vscode.workspace.registerTextDocumentContentProvider(PAGE.scheme, {
    onDidChange: this.changed.event,
    provideTextDocumentContent: () => this.markdown,
  });

  constructor(private readonly server: Server) {}

  async show(): Promise<void> {
    const editor = vscode.window.activeTextEditor;
    const selected = editor?.document.getText(editor.selection).trim() ?? "";
    const text = selected || (await vscode.env.clipboard.readText()).trim();
    if (!text) {
      void vscode.window.showInformationMessage(
        "Select or copy an error message or traceback first.",
      );
      return;
    }
    const client = await this.server.running();
    if (!client) {
      void vscode.window.showErrorMessage(
        "torchlint's server is not running: see its status item.",
      );
      return;
    }
    this.markdown = (await client.sendRequest(WHY, { text })).markdown;
    this.changed.fire(PAGE);
    await vscode.commands.executeCommand("markdown.showPreviewToSide", PAGE);
  }

  dispose(): void {
    this.provider.dispose();
    this.changed.dispose();
  }
}
