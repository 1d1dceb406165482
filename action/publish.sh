#!/usr/bin/env bash
# Publishes what dist.sh built. The tag's commit is HEAD plus action/release.txt, and
# is on no branch. The major tag moves last, once its archives can be downloaded.
set -euo pipefail
cd "$(dirname "$0")/.."

version=$(awk '$1 == "version" { print $2 }' dist/release.txt)
major=${version%%.*}
tags=$(git ls-remote --tags --refs origin | sed 's|.*refs/tags/||')
if grep -qxF "$version" <<<"$tags"; then
	echo "$version is already tagged, and a tag that others may have pinned never moves. Choose a new version." >&2
	exit 2
fi

git switch --quiet --detach
cp dist/release.txt action/
git add action/release.txt
git -c user.name='github-actions[bot]' -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
	commit --quiet --message "Release $version" -- action/release.txt
git push --quiet origin "HEAD:refs/tags/$version"

flags=(--verify-tag --generate-notes)
[[ $version != *-* ]] || flags+=(--prerelease)
gh release create "$version" "${flags[@]}" dist/afk_*.tar.gz dist/checksums.txt

newest=$(printf '%s\n' "$tags" "$version" | sed -n "/^$major\.[0-9.]*\$/p" | sort -V | tail -n 1)
if [ "$newest" = "$version" ]; then
	git push --quiet --force origin "HEAD:refs/tags/$major"
fi
