#!/bin/sh
# Downloads axe-core from npm into .tools/axe, once for each version.
# Without it the accessibility checks are skipped, so being unable to download is an error only under CI=true.
set -eu
cd "$(dirname "$0")/.."
version=4.14.1
# As `npm view axe-core@VERSION dist.integrity` prints it.
integrity=sha512-FHfa+lmNjQZfJz1q8wKqIDwC6DExcHt/pkjNQb09a3NPjCKg2rhu5qb2S4r76ASyFNNtuFooJpZe37OgudVGtQ==
folder=.tools/axe
[ -f "$folder/installed-$version" ] && exit 0

without_axe() {
  echo "$1, so the tests that need axe-core cannot run." >&2
  [ "${CI:-}" != true ] || exit 1
  exit 0
}

for program in npm openssl; do
  command -v "$program" >/dev/null || without_axe "Found no $program"
done

echo "Downloading axe-core into .tools (once)"
rm -rf "$folder"
mkdir -p "$folder"
cd "$folder"
npm pack --ignore-scripts --loglevel=error "axe-core@$version" >/dev/null || without_axe "npm could not download it"

archive=axe-core-$version.tgz
if [ "sha512-$(openssl dgst -sha512 -binary "$archive" | openssl base64 -A)" != "$integrity" ]; then
  echo "$folder/$archive does not have the digest in $0, and was not unpacked." >&2
  exit 1
fi
tar -xzf "$archive" --strip-components=1 package/axe.min.js
rm "$archive"
touch "installed-$version"
