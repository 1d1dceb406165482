#!/usr/bin/env bash
# Builds a release into dist/: an archive for each platform, checksums.txt, and
# release.txt, which tells the Action what to download.
#
#   dist.sh v1.2.3 [linux_amd64 ...]
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=action/source.sh
. action/source.sh

version=${1:-}
if ! [[ $version =~ ^v[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.]+)?$ ]]; then
	echo "The version must look like v1.2.3 or v1.2.3-rc.1, as in: make dist VERSION=v1.2.3" >&2
	exit 2
fi
shift
[ $# -gt 0 ] || set -- linux_amd64 linux_arm64 darwin_amd64 darwin_arm64

rm -rf dist
mkdir dist
cp LICENSE dist/
for platform; do
	compile_afk go "$platform" "$version" dist/afk
	tar -czf "dist/afk_$platform.tar.gz" -C dist --owner=0 --group=0 --numeric-owner afk LICENSE
done
rm dist/afk dist/LICENSE
(cd dist && "${sha256[@]}" afk_*.tar.gz >checksums.txt)

{
	echo "version $version"
	echo "source $(hash_source)"
	echo "url ${GITHUB_SERVER_URL:-https://github.com}/${GITHUB_REPOSITORY:-afk/afk}/releases/download/$version"
	awk '{ print $2, $1 }' dist/checksums.txt
} >dist/release.txt
cat dist/checksums.txt
