// A virtual environment of the extension's own, for the wheel that it carries.
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import * as fs from "node:fs/promises";
import * as os from "node:os";
import * as path from "node:path";
import { promisify } from "node:util";
import * as vscode from "vscode";
import { type Executable, inFolders, onPath } from "./locate";
import { selectedPython } from "./python";

const PYTHON_NAMES = [
  "python3",
  "python",
  "python3.14",
  "python3.13",
  "python3.12",
  "python3.11",
  "py",
];
const IS_USABLE = "import sys, ensurepip; sys.exit(sys.version_info < (3, 11))";

export class PrivateEnvironment {
  private readonly folder: string;
  private readonly scripts: string;
  /** Holds the digest of the installed wheel, and is written last. */
  private readonly stamp: string;

  constructor(
    private readonly context: vscode.ExtensionContext,
    private readonly log: vscode.LogOutputChannel,
  ) {
    this.folder = path.join(context.globalStorageUri.fsPath, "environment");
    this.scripts = path.join(this.folder, process.platform === "win32" ? "Scripts" : "bin");
    this.stamp = path.join(this.folder, "wheel.sha256");
  }

  /** Only if it holds the wheel of this version of the extension. */
  async server(): Promise<Executable | undefined> {
    const installed = await fs.readFile(this.stamp, "utf8").catch(() => undefined);
    if (installed === undefined || installed !== (await this.digest())) {
      return undefined;
    }
    // The link to Python dangles once the interpreter that made the environment is gone.
    const found =
      (await inFolders("python", [this.scripts])) && (await inFolders("torchlint", [this.scripts]));
    return found ? { path: found, origin: "the extension's private environment" } : undefined;
  }

  async install(): Promise<void> {
    await this.run(await this.findPython(), "-m", "venv", "--clear", this.folder);
    const pip = ["-m", "pip", "install", "--disable-pip-version-check", "--no-input"];
    await this.run(path.join(this.scripts, "python"), ...pip, await this.wheel());
    await fs.writeFile(this.stamp, await this.digest());
  }

  private async wheel(): Promise<string> {
    const dist = this.context.asAbsolutePath("dist");
    const name = (await fs.readdir(dist)).find((file) => file.endsWith(".whl"));
    if (!name) {
      throw new Error("this build of the extension carries no wheel");
    }
    return path.join(dist, name);
  }

  private async digest(): Promise<string> {
    const content = await fs.readFile(await this.wheel());
    return createHash("sha256").update(content).digest("hex");
  }

  private async findPython(): Promise<string> {
    for (const python of [
      ...(await Promise.all(PYTHON_NAMES.map(onPath))),
      await selectedPython(),
    ]) {
      if (
        python &&
        (await this.run(python, "-c", IS_USABLE).then(
          () => true,
          () => false,
        ))
      ) {
        return python;
      }
    }
    throw new Error("it needs Python 3.11 or later, with venv and pip, and none was found");
  }

  /** `-I` keeps Python from importing anything from the current folder. */
  private async run(python: string, ...args: string[]): Promise<void> {
    this.log.info([python, "-I", ...args].join(" "));
    const { stdout, stderr } = await promisify(execFile)(python, ["-I", ...args], {
      cwd: os.homedir(),
    });
    this.log.append(stdout + stderr);
  }
}
