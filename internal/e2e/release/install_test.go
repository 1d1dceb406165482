package release_test

import (
	"path/filepath"
	"testing"

	"github.com/afk/afk/internal/e2e/release"
	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

func assertBinaryOpensPull(t *testing.T, binary string) {
	t.Helper()
	r := harness.New(t, ghtest.Config{}, harness.SampleProject())
	r.BinaryPath = binary
	r.UseAgentCLI("claude", []string{harness.PlanScript, harness.FixScript, harness.DoneScript}, []string{harness.ApproveScript})
	r.CreateIssue()
	r.Run().RequireStatus("pr")
	harness.AssertContains(t, r.RequireSinglePull().Body, "Fixes #1")
	harness.AssertContains(t, r.RunCommand("--version").Stdout, version)

	output := runShell(t, t.TempDir(), `git init -q; "$AFK" init; cat .github/workflows/afk.yml`, "AFK="+binary, "HOME="+t.TempDir())
	harness.AssertContains(t, output, "uses: afk/afk@v1\n")
	harness.AssertNotContains(t, output, "@main")
}

func TestReleaseArchiveBinaryOpensPull(t *testing.T) {
	release := release.NewRelease(t, getGoCacheEnv(t)...)
	extractDir := t.TempDir()
	runShell(t, release.SourceDir+"/dist", `sha256sum --check checksums.txt; tar -xzf `+archiveName+` -C "$TO"`, "TO="+extractDir)

	downloaded := newFakeRunner(t).requireBinary(release.SourceDir)
	runShell(t, extractDir, `cmp afk "$DOWNLOADED"; test -s LICENSE`, "DOWNLOADED="+downloaded)
	assertBinaryOpensPull(t, downloaded)
}

func TestGoInstallBinaryOpensPull(t *testing.T) {
	repository, home := release.CopySource(t), t.TempDir()
	runShell(t, repository, "git init -q; git add .; git commit -qm Start; git tag "+version)

	// A separate module cache keeps this fake version out of the machine's cache, which serves the dependencies.
	runShell(t, home, "go install -trimpath github.com/afk/afk/cmd/afk@latest",
		"HOME="+home, "GOBIN="+home, "GOCACHE="+getGoEnv(t, "GOCACHE"), "CGO_ENABLED=0", "GOFLAGS=-modcacherw",
		"GOPROXY=file://"+getGoEnv(t, "GOMODCACHE")+"/cache/download,"+getGoEnv(t, "GOPROXY"), "GOSUMDB=off", "GOPRIVATE=github.com/afk/afk",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+repository+".insteadOf", "GIT_CONFIG_VALUE_0=https://github.com/afk/afk")

	assertBinaryOpensPull(t, filepath.Join(home, "afk"))
}
