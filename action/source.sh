# shellcheck shell=bash
# Functions that the Action and the release scripts share. Source this from the repository root.
# Every job runs this, even an idle one, so it starts as few processes as it can.

sha256=(sha256sum)
command -v sha256sum >/dev/null || sha256=(shasum -a 256)

# A runner's copy of an action has no .git, so the source is identified by its content hash.
hash_source() {
	local sum
	sum=$(find go.mod go.sum action/source.sh cmd/afk bot issues \( -name testdata -o -name ghtest -o -name modeltest \) -prune \
		-o -type f ! -name '*_test.go' -exec "${sha256[@]}" {} + | LC_ALL=C sort | "${sha256[@]}") || return
	echo "${sum%% *}"
}

get_platform() {
	local name
	name=$(uname -sm)
	name=${name/Linux /linux_}
	name=${name/Darwin /darwin_}
	name=${name/x86_64/amd64}
	echo "${name/aarch64/arm64}"
}

# A job's Go settings are meant for its own project. Only its mirrors and caches apply here.
# GOTOOLCHAIN=auto overrides setup-go's `local`, so that an older Go downloads the toolchain that go.mod requires.
compile_afk() { # GO PLATFORM VERSION OUTPUT
	env -u GOROOT -u GOEXPERIMENT -u GOAMD64 -u GOARM64 \
		GOOS="${2%_*}" GOARCH="${2#*_}" CGO_ENABLED=0 GO111MODULE=on GOWORK=off GOTOOLCHAIN=auto GOFLAGS=-mod=readonly \
		"$1" build -buildvcs=false -trimpath -ldflags="-s -w -X main.version=$3" -o "$4" ./cmd/afk
}
