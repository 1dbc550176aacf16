#!/bin/sh
# Installs the programs of scripts/tools.txt from conda-forge into .tools, once for each version of that list.
# Without them the tests that need them are skipped, so being unable to install is an error only under CI=true.
set -eu
cd "$(dirname "$0")/.."
list=scripts/tools.txt
cmp -s "$list" .tools/installed && exit 0

entries() { grep -v -e '^#' -e '^$' "$list"; }

without_tools() {
  missing=
  for program in $(entries | cut -d ' ' -f 2-); do
    command -v "$program" >/dev/null || missing="$missing $program"
  done
  if [ -z "$missing" ]; then
    echo "$1; using the programs on PATH."
    exit 0
  fi
  echo "$1, so tests that need these programs cannot run:$missing" >&2
  [ "${CI:-}" != true ] || exit 1
  exit 0
}

installer=$(command -v micromamba || command -v mamba || command -v conda) ||
  without_tools "Found no micromamba, mamba or conda"

echo "Installing Gitea, Redis, PostgreSQL, Compose and the Kubernetes programs into .tools (once)"
rm -rf .tools/env .tools/bin .tools/installed
mkdir -p .tools/bin
# shellcheck disable=SC2046 # one word for each package
"$installer" create --yes --prefix "$PWD/.tools/env" --override-channels --channel conda-forge \
  $(entries | cut -d ' ' -f 1) >.tools/install.log 2>&1 || {
  tail -n 20 .tools/install.log >&2
  without_tools "The installation from conda-forge failed"
}

# Only these go on PATH: the environment's own git, perl and curl must not hide the machine's.
for program in $(entries | cut -d ' ' -f 2-); do
  ln -s "../env/bin/$program" ".tools/bin/$program"
done
cp "$list" .tools/installed
