// Package release_test tests how afk is distributed: releases, the Action's
// download and build, and `go install`.
package release_test

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/afk/afk/internal/e2e/release"
	"github.com/afk/afk/internal/fixture"
)

const (
	version     = release.Version
	platform    = release.Platform
	archiveName = "afk_" + platform + ".tar.gz"
)

// gitEnv isolates git from the user's configuration and from the network.
var gitEnv = []string{
	"GIT_CONFIG_GLOBAL=/dev/null", "GIT_ALLOW_PROTOCOL=file",
	"GIT_AUTHOR_NAME=Ada", "GIT_AUTHOR_EMAIL=ada@example.com", "GIT_COMMITTER_NAME=Ada", "GIT_COMMITTER_EMAIL=ada@example.com",
}

// tryShell runs script in dir, with this machine's tools and no credentials.
func tryShell(t *testing.T, dir, script string, env ...string) (string, error) {
	cmd := exec.CommandContext(t.Context(), "bash", "-euc", script)
	cmd.Dir, cmd.Env = dir, slices.Concat(fixture.HostEnv(), gitEnv, env)
	out, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

func runShell(t *testing.T, dir, script string, env ...string) string {
	t.Helper()
	out, err := tryShell(t, dir, script, env...)
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return out
}

func getGoEnv(t *testing.T, name string) string {
	t.Helper()
	out, err := exec.Command("go", "env", name).Output()
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(out))
}

// getGoCacheEnv returns the variables that let a build use this machine's Go caches.
func getGoCacheEnv(t *testing.T) []string {
	return []string{"GOCACHE=" + getGoEnv(t, "GOCACHE"), "GOMODCACHE=" + getGoEnv(t, "GOMODCACHE")}
}

// writeStubProgram writes script as the executable name in a new directory, which it returns.
func writeStubProgram(t *testing.T, name, script string) (dir string) {
	t.Helper()
	dir = t.TempDir()
	// A child process writes the file, so that no concurrent fork holds it open when it is run.
	runShell(t, dir, `printf '#!/bin/bash\n%s\n' "$SCRIPT" >"$NAME"; chmod +x "$NAME"`, "NAME="+name, "SCRIPT="+script)
	return dir
}

func prependPath(dirs ...string) string {
	return "PATH=" + strings.Join(append(dirs, os.Getenv("PATH")), ":")
}

// writeStubGo writes a stub go of goVersion. The afk that it builds is a script that prints its version, platform and compiler.
func writeStubGo(t *testing.T, goVersion string) (dir string) {
	return writeStubProgram(t, "go", `
[ "$1" != version ] || exec echo "go version go`+goVersion+` any/any"
while [ "$1" != -o ]; do case "$1" in -ldflags=*) stamp=${1##*=} ;; esac; shift; done
printf '#!/bin/sh\necho %s for %s by go`+goVersion+`\n' "$stamp" "${GOOS}_$GOARCH" >"$2"`)
}
