#!/usr/bin/env bash
# Installs the afk binary that matches this copy of the Action.
#
#   binary.sh find    sets the output `path`; if no binary is at that path, also `build`
#   binary.sh build   builds it there, unless a cache has since restored it
#
# Only a release's commit has action/release.txt, so the ref that a workflow
# names pins the checksum, and nothing that is downloaded is trusted.
set -euo pipefail
cd "${BASH_SOURCE[0]%/*}/.."
# shellcheck source=action/source.sh
. action/source.sh

exit_with_error() {
	echo "::error title=afk::$*"
	exit 2
}

set_output() { echo "$1=$2" >>"$GITHUB_OUTPUT"; }

read_release() {
	local field value
	[ -f action/release.txt ] || return 0
	while read -r field value; do
		case "$field" in
		source) released_source=$value ;;
		version) released_version=$value ;;
		url) url=$value/$archive ;;
		"$archive") released_checksum=$value ;;
		esac
	done <action/release.txt
}

# install_with runs the function $1 to create the binary in a staging directory, so that no other job sees a partial file.
install_with() {
	mkdir -p "${binary%/*}"
	staging_dir=$(mktemp -d "${binary%/*}/.new-XXXXXX")
	trap 'rm -rf "$staging_dir"' EXIT
	"$1"
	if [ -f "$staging_dir/afk" ]; then
		chmod 755 "$staging_dir/afk"
		mv -f "$staging_dir/afk" "$binary"
	fi
}

download_binary() {
	local actual
	if ! curl --disable --fail --silent --show-error --location --retry 2 --connect-timeout 10 --max-time 120 --max-filesize 100000000 \
		--output "$staging_dir/$archive" "$url"; then
		echo "::warning title=afk::Could not download $url, so afk will be built from source."
		return
	fi
	actual=$("${sha256[@]}" <"$staging_dir/$archive")
	actual=${actual%% *}
	[ "$actual" = "$checksum" ] ||
		exit_with_error "$url has the checksum $actual, but this version of the Action pins $checksum. It was not run." \
			"If no proxy of yours changes downloads, report this as SECURITY.md says."
	# Decompression takes most of the time, and hosted runners have pigz, which is faster than gzip.
	tar -xf - -C "$staging_dir" --no-same-owner afk < <("$(command -v pigz || echo gzip)" -dc <"$staging_dir/$archive")
}

# An earlier step may have put an older Go first on PATH, for the repository's own code.
# Prefer a Go that satisfies go.mod; otherwise take one that can download toolchains (1.21 or later).
find_go() {
	local go minor required compiler_minor=0
	required=$(awk '$1 == "go" { split($2, version, "."); print version[2] }' go.mod)
	for go in "$(command -v go)" "${RUNNER_TOOL_CACHE:-}"/go/*/*/bin/go; do
		minor=$(env -u GOROOT GOTOOLCHAIN=local "$go" version 2>/dev/null | sed -n 's/.* go1\.\([0-9]*\).*/\1/p') || continue
		[ "${minor:-0}" -le "$compiler_minor" ] || compiler=$go compiler_minor=$minor
		[ "$compiler_minor" -lt "$required" ] || return 0
	done
	[ "$compiler_minor" -ge 21 ] ||
		exit_with_error "No released binary could be used, and a build from source needs Go 1.21 or later, which this runner does not have." \
			"Name a release in the workflow's \`uses:\`, such as @v1, or add actions/setup-go before afk."
}

build_binary() {
	find_go
	echo "Building afk from source with $compiler."
	compile_afk "$compiler" "$platform" "$version" "$staging_dir/afk" ||
		exit_with_error "afk did not build. Go's messages are above; it needs to reach a module proxy (GOPROXY)." \
			"A Go older than go.mod requires also needs the checksum database (GOSUMDB), to download a newer toolchain."
}

# Hosted runners start empty, so only the Actions cache can keep a build. It is used on
# the default branch alone: elsewhere a pull request's own CI could have written to it.
should_use_actions_cache() {
	[ "${RUNNER_ENVIRONMENT:-}" = github-hosted ] && [ "${GITHUB_REF:-}" = "refs/heads/${DEFAULT_BRANCH:-}" ]
}

platform=$(get_platform)
case "$platform" in
linux_* | darwin_*) ;;
*) exit_with_error "afk runs on Linux, and without its sandbox on macOS; this runner is $platform. Use \`runs-on: ubuntu-latest\`." ;;
esac
hash=$(hash_source)
archive="afk_$platform.tar.gz"
version="source-${hash:0:12}"
checksum=
read_release
if [ "${released_source:-}" = "$hash" ]; then # a fork that changed the code builds from source
	version=$released_version
	checksum=${released_checksum:-}
fi

cache="${RUNNER_TOOL_CACHE:-$RUNNER_TEMP}/afk"
[ -d "$cache" ] || mkdir -p "$cache" 2>/dev/null || true
[ -w "$cache" ] || cache="$RUNNER_TEMP/afk"
key="afk-$version-$platform-$hash"
binary="$cache/$key/afk"

case "${1:-}" in
find)
	set_output path "$binary"
	[ -x "$binary" ] || [ -z "$checksum" ] || install_with download_binary
	[ ! -x "$binary" ] || exit 0
	set_output build true
	if should_use_actions_cache; then
		mkdir -p "$GITHUB_WORKSPACE/.afk-cache"
		cp action/cache/action.yml "$GITHUB_WORKSPACE/.afk-cache/"
		set_output cache-key "$key"
		set_output script "$PWD/action/binary.sh"
	fi
	;;
build)
	[ -x "$binary" ] || install_with build_binary
	;;
*) exit_with_error "Usage: binary.sh find|build" ;;
esac
