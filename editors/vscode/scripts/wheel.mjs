// Builds the wheel that the extension carries into dist/. PYTHON names the interpreter to use.
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import process from "node:process";

const root = path.resolve(import.meta.dirname, "../../..");
const dist = path.resolve(import.meta.dirname, "../dist");
const python = process.env.PYTHON ?? (process.platform === "win32" ? "python" : "python3");
const unneeded = /^(\..*|build|dist|editors|tests|benchmarks|__pycache__|.*\.egg-info)$/;

// From a copy, since setuptools would reuse and litter the checkout's build/ folder.
const copy = fs.mkdtempSync(path.join(os.tmpdir(), "torchlint-wheel-"));
try {
  fs.cpSync(root, copy, {
    recursive: true,
    verbatimSymlinks: true,
    filter: (source) => source === root || !unneeded.test(path.basename(source)),
  });
  for (const name of fs.readdirSync(dist).filter((name) => name.endsWith(".whl"))) {
    fs.rmSync(path.join(dist, name));
  }
  const pip = ["-m", "pip", "wheel", "--quiet", "--disable-pip-version-check", "--no-deps"];
  execFileSync(python, [...pip, "--wheel-dir", dist, copy], { stdio: "inherit" });
  fs.copyFileSync(path.join(root, "LICENSE"), path.join(dist, "LICENSE"));
} finally {
  fs.rmSync(copy, { recursive: true });
}
