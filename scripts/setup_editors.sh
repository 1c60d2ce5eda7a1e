#!/usr/bin/env bash
# Sets up what the editor tests drive: Neovim, code-server, Chromium and the packaged extension,
# and actionlint. What cannot be set up is named, and fails the script only under CI=true.
#
#   TORCHLINT_TOOLS   where the programs go, each as NAME/bin/NAME (default: .tools)
#   PYTHON            builds the extension's wheel (default: python3)
set -uo pipefail
cd "$(dirname "$0")/.." || exit

tools=${TORCHLINT_TOOLS:-$PWD/.tools}
missing=()

from_conda_forge() {
  local name=$1 version=$2 installer
  [[ -x $tools/$name/bin/$name ]] && return
  installer=$(command -v micromamba mamba conda | head -n 1)
  if [[ -z $installer ]]; then
    missing+=("$name: needs micromamba, mamba or conda")
    return
  fi
  echo "Installing $name into $tools"
  "$installer" create --yes --quiet --prefix "$tools/$name" --override-channels --channel conda-forge \
    "$name$version" || missing+=("$name: conda-forge could not install it")
}

has_chromium() {
  [[ -n $(type -P chromium chromium-browser google-chrome) ]] || [[ -n ${TORCHLINT_CHROMIUM:-} ]]
}

install_chromium() {
  local as_root=()
  [[ $EUID == 0 ]] || as_root=(sudo --non-interactive)
  command -v apt-get >/dev/null &&
    "${as_root[@]}" apt-get update -qq &&
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
      apt-get install -y -qq --no-install-recommends chromium fonts-dejavu-core >/dev/null
}

package_extension() (
  cd editors/vscode || exit
  rm -f torchlint.vsix
  if [[ ! node_modules/.package-lock.json -nt package-lock.json ]]; then
    npm ci --silent || exit
  fi
  npm run --silent package
)

from_conda_forge nvim ">=0.11"
from_conda_forge code-server "=4.114"
from_conda_forge actionlint ""
has_chromium || install_chromium || missing+=("Chromium: put it on PATH, or name it in TORCHLINT_CHROMIUM")
package_extension || missing+=("the VS Code extension: packaging needs Node.js 20, npm and pip")

if ((${#missing[@]})); then
  printf '\n*** NOT SET UP, so the tests that need these will be skipped:\n' >&2
  printf '***   %s\n' "${missing[@]}" >&2
  [[ ${CI:-} != true ]]
fi
