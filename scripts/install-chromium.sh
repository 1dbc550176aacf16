#!/bin/sh
# Installs Debian's Chromium unless one is on PATH. It is the one thing that the tests need outside the checkout.
# Without it the browser tests are skipped, so being unable to install is an error only under CI=true.
set -eu
cd "$(dirname "$0")/.."
command -v chromium >/dev/null && exit 0

without_chromium() {
  echo "$1, so the browser tests cannot run. Put chromium on PATH; on Debian: sudo apt-get install chromium" >&2
  [ "${CI:-}" != true ] || exit 1
  exit 0
}

command -v apt-get >/dev/null || without_chromium "Found no chromium and no apt-get"
[ "$(id -u)" = 0 ] || without_chromium "Found no chromium, and only root can install it"

echo "Installing Chromium with apt-get (once)"
mkdir -p .tools
export DEBIAN_FRONTEND=noninteractive
{
  apt-get update &&
    apt-get install --yes --no-install-recommends --option DPkg::Lock::Timeout=120 chromium fonts-liberation
} >.tools/chromium.log 2>&1 || {
  tail -n 20 .tools/chromium.log >&2
  without_chromium "apt-get could not install Chromium"
}
