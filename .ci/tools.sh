#!/usr/bin/env bash
# Installs what the tests and linters need: programs from the system's packages,
# and the pinned tools into .tools. A tool is reinstalled only if its pinned version changed.
set -euo pipefail
cd "$(dirname "$0")/.."
mkdir -p .tools/bin .tools/node

install_packages() { # PROGRAM=PACKAGE...
	local missing=()
	for requirement in "$@"; do
		command -v "${requirement%=*}" >/dev/null || missing+=("${requirement#*=}")
	done
	[ ${#missing[@]} -gt 0 ] || return 0
	if ! command -v apt-get >/dev/null; then
		echo "Install these with your system's package manager, then try again: ${missing[*]}" >&2
		return 1
	fi
	local root=()
	[ "$(id -u)" = 0 ] || root=(sudo)
	"${root[@]}" apt-get update -qq
	"${root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends "${missing[@]}" >/dev/null
}

# conda-forge's builds take seconds and a build from source takes minutes, but conda-forge may not have VERSION yet.
install_tool() { # PROGRAM VERSION GO-PACKAGE
	local version_file=".tools/$1.version"
	if [ -x ".tools/bin/$1" ] && [ "$(cat "$version_file" 2>/dev/null)" = "$2" ]; then
		return
	fi
	rm -rf "$version_file" ".tools/bin/$1" ".tools/conda-$1"
	if command -v micromamba >/dev/null &&
		micromamba create -qy -p "$PWD/.tools/conda-$1" --override-channels -c conda-forge "$1==$2" >/dev/null 2>&1; then
		ln -s "../conda-$1/bin/$1" ".tools/bin/$1"
	else
		echo "Building $1 $2 from source." >&2
		# The Makefile's build flags, so that the standard library is compiled once.
		CGO_ENABLED=0 GOGC=400 GOBIN="$PWD/.tools/bin" go install -trimpath -ldflags='-s -w' "$3@v$2"
	fi
	echo "$2" >"$version_file"
}

install_test_tools() {
	install_packages bwrap=bubblewrap git-lfs=git-lfs python3=python3 curl=curl \
		cc=build-essential cmake=cmake bundle=bundler rake=rake composer=composer phpunit=phpunit \
		pg_createcluster=postgresql redis-server=redis-server
	if ! cmp -s .ci/tools/package.json .tools/node/installed.json; then
		cp .ci/tools/package.json .tools/node/
		npm install --prefix .tools/node --silent --no-audit --no-fund --ignore-scripts
		node .tools/node/node_modules/pnpm/install.js # replaces the pnpm placeholder with the native binary
		cp .ci/tools/package.json .tools/node/installed.json
	fi
	install_tool act 0.2.87 github.com/nektos/act # conda-forge's newest: a build from source would exceed CI's 15 minutes
}

install_golangci_lint() { install_tool golangci-lint 2.16.0 github.com/golangci/golangci-lint/v2/cmd/golangci-lint; }

case "${1:-test}" in
test) install_test_tools ;;
lint)
	install_packages shellcheck=shellcheck
	install_golangci_lint
	;;
all) # compiles while the packages download
	install_golangci_lint &
	install_packages shellcheck=shellcheck
	install_test_tools
	wait $!
	;;
esac
install_tool actionlint 1.7.12 github.com/rhysd/actionlint/cmd/actionlint
