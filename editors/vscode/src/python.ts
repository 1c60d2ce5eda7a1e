// What the Python extension knows, if it is installed.
import { PVSC_EXTENSION_ID, PythonExtension } from "@vscode/python-extension";
import * as vscode from "vscode";

async function environments(): Promise<PythonExtension["environments"] | undefined> {
  // The selected environment is often one that the workspace holds.
  if (!vscode.workspace.isTrusted || !vscode.extensions.getExtension(PVSC_EXTENSION_ID)) {
    return undefined;
  }
  // A broken Python extension reports itself, and must not keep this one from starting.
  return (await PythonExtension.api().catch(() => undefined))?.environments;
}

export async function selectedPython(): Promise<string | undefined> {
  const known = await environments();
  const folder = vscode.workspace.workspaceFolders?.[0];
  const selected = await known?.resolveEnvironment(known.getActiveEnvironmentPath(folder));
  return selected?.executable.uri?.fsPath;
}

export function onDidSelectPython(listener: () => unknown): vscode.Disposable {
  let subscription: vscode.Disposable | undefined;
  const subscribe = async () => {
    const known = await environments();
    subscription ??= known?.onDidChangeActiveEnvironmentPath(listener);
  };
  void subscribe();
  return vscode.Disposable.from(
    vscode.workspace.onDidGrantWorkspaceTrust(subscribe),
    vscode.extensions.onDidChange(subscribe),
    new vscode.Disposable(() => void subscription?.dispose()),
  );
}
