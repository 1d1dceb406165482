package release_test

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/afk/afk/internal/e2e/release"
	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/internal/testenv"
)

// A fakeRunner keeps its tool cache between jobs. Its PATH has no working Go until a test adds one.
type fakeRunner struct {
	t          *testing.T
	dir        string
	env        []string
	lastJobLog string
}

func newFakeRunner(t *testing.T) *fakeRunner {
	dir := t.TempDir()
	return &fakeRunner{t: t, dir: dir, env: []string{
		prependPath(writeStubProgram(t, "go", "exit 127")), "RUNNER_TOOL_CACHE=" + dir + "/tools", "RUNNER_TEMP=" + dir + "/temp",
		"GITHUB_WORKSPACE=" + dir + "/work", "GITHUB_OUTPUT=" + dir + "/output",
	}}
}

func (r *fakeRunner) withEnv(env ...string) *fakeRunner {
	r.env = append(r.env, env...)
	return r
}

func (r *fakeRunner) getOutput(name string) string {
	return runShell(r.t, r.dir, "sed -n 's/^"+name+"=//p' output")
}

// runInstallSteps runs the Action's steps before the one that runs afk.
func (r *fakeRunner) runInstallSteps(actionDir string) (err error) {
	r.lastJobLog, err = tryShell(r.t, r.dir, `: >output; bash "$ACTION/action/binary.sh" find
if grep -qx build=true output; then bash "$ACTION/action/binary.sh" build; fi`, append(r.env, "ACTION="+actionDir)...)
	return err
}

func (r *fakeRunner) requireBinary(actionDir string) string {
	r.t.Helper()
	if err := r.runInstallSteps(actionDir); err != nil {
		r.t.Fatalf("%v\n%s", err, r.lastJobLog)
	}
	return r.getOutput("path")
}

// assertBinaryPrints asserts that the installed stub binary prints each of expected.
func (r *fakeRunner) assertBinaryPrints(actionDir string, expected ...string) {
	r.t.Helper()
	harness.AssertContains(r.t, runShell(r.t, r.dir, `"$AFK"`, "AFK="+r.requireBinary(actionDir)), expected...)
}

func (r *fakeRunner) assertInstallFails(actionDir string, expected ...string) {
	r.t.Helper()
	if r.runInstallSteps(actionDir) == nil {
		r.t.Errorf("the install succeeded; expected an error:\n%s", r.lastJobLog)
	}
	harness.AssertContains(r.t, r.lastJobLog, append(expected, "::error")...)
	if _, err := os.Stat(r.getOutput("path")); err == nil {
		r.t.Error("the failed install left a binary in the cache")
	}
}

func newStubRelease(t *testing.T) *release.Release {
	return release.NewRelease(t, prependPath(writeStubGo(t, "1.99.0")))
}

func TestReleaseDownloadsOnceWithoutGo(t *testing.T) {
	t.Parallel()
	release, r := newStubRelease(t), newFakeRunner(t).withEnv("GITHUB_SERVER_URL=http://127.0.0.1:1") // as on an Enterprise Server
	r.assertBinaryPrints(release.SourceDir, version+" for "+platform)
	r.assertBinaryPrints(release.SourceDir, version)
	if n := release.DownloadCount.Load(); n != 1 {
		t.Errorf("%d downloads; expected 1", n)
	}
}

func TestDownloadVerifiesChecksumBeforePigz(t *testing.T) {
	t.Parallel()
	release, path := newStubRelease(t), prependPath(writeStubProgram(t, "pigz", `echo 'pigz ran' >&2; exec gzip "$@"`))
	r := newFakeRunner(t).withEnv(path)
	r.assertBinaryPrints(release.SourceDir, version, "by go1.99.0")
	harness.AssertContains(t, r.lastJobLog, "pigz ran")

	runShell(t, release.SourceDir+"/dist", "echo >>"+archiveName)
	r = newFakeRunner(t).withEnv(path)
	r.assertInstallFails(release.SourceDir, "It was not run")
	harness.AssertNotContains(t, r.lastJobLog, "pigz ran")
}

func TestUnwritableToolCacheFallsBackToTemp(t *testing.T) {
	t.Parallel()
	r := newFakeRunner(t).withEnv("RUNNER_TOOL_CACHE=/dev/null/tools")
	harness.AssertContains(t, r.requireBinary(newStubRelease(t).SourceDir), r.dir+"/temp/afk/")
}

func TestGetPlatformUsesGoNames(t *testing.T) {
	t.Parallel()
	for uname, expected := range map[string]string{
		"Linux x86_64": "linux_amd64", "Linux aarch64": "linux_arm64", "Darwin x86_64": "darwin_amd64", "Darwin arm64": "darwin_arm64",
	} {
		if got := runShell(t, testenv.ModuleRoot(), ". action/source.sh; get_platform", prependPath(writeStubProgram(t, "uname", "echo "+uname))); got != expected {
			t.Errorf("get_platform for %s = %s; expected %s", uname, got, expected)
		}
	}
}

func TestDownloadRejectsTamperedArchive(t *testing.T) {
	t.Parallel()
	release := newStubRelease(t)
	runShell(t, release.SourceDir+"/dist", "echo 'echo other' >afk; tar -czf "+archiveName+" afk; sha256sum "+archiveName+" >checksums.txt")
	r := newFakeRunner(t).withEnv(prependPath(writeStubGo(t, "1.24.0")))
	r.assertInstallFails(release.SourceDir, "this version of the Action pins", "It was not run")
	harness.AssertNotContains(t, r.lastJobLog, "Building")
}

func TestFailedDownloadWarnsAndBuilds(t *testing.T) {
	t.Parallel()
	release, r := newStubRelease(t), newFakeRunner(t).withEnv(prependPath(writeStubGo(t, "1.24.0")))
	runShell(t, release.SourceDir, "rm dist/"+archiveName)
	r.assertBinaryPrints(release.SourceDir, version, "by go1.24.0")
	harness.AssertContains(t, r.lastJobLog, "::warning", "Could not download")
}

func TestModifiedForkBuildsFromSource(t *testing.T) {
	t.Parallel()
	release, r := newStubRelease(t), newFakeRunner(t).withEnv(prependPath(writeStubGo(t, "1.24.0")))
	runShell(t, release.SourceDir, "echo 'Be brief.' >>bot/prompt/work.md")
	r.assertBinaryPrints(release.SourceDir, "source-", "by go1.24.0")
	if release.DownloadCount.Load() != 0 {
		t.Error("the release was downloaded; expected only a build")
	}
}

func TestBuildIsCachedUntilSourceChanges(t *testing.T) {
	t.Parallel()
	actionDir, r := release.CopySource(t), newFakeRunner(t)
	r.withEnv(prependPath(writeStubGo(t, "1.24.0"))).assertBinaryPrints(actionDir, "by go1.24.0")

	moved := filepath.Join(t.TempDir(), "a path with spaces")
	runShell(t, actionDir, `echo >>bot/new_test.go; echo >README.md; cp -R . "$TO"`, "TO="+moved)
	r.withEnv(prependPath(writeStubGo(t, "1.25.0"))).assertBinaryPrints(moved, "by go1.24.0")

	runShell(t, moved, "echo >>go.sum")
	r.assertBinaryPrints(moved, "by go1.25.0")
}

func TestHashSourceCoversAllBuildInputs(t *testing.T) {
	t.Parallel()
	hashed := runShell(t, testenv.ModuleRoot(), `. action/source.sh; sha256=(bash -c 'if [ $# = 0 ]; then cat >&2; else printf "<%s>" "$@"; fi' -); hash_source`)
	built := runShell(t, testenv.ModuleRoot(), `go list -deps -f '{{if and .Module .Module.Main}}
{{range .GoFiles}}{{$.ImportPath}}/{{.}} {{end}}{{range .EmbedFiles}}{{$.ImportPath}}/{{.}} {{end}}{{end}}' ./cmd/afk`, getGoCacheEnv(t)...)
	harness.AssertContains(t, built, "/cmd/afk/main.go", "/work.md")
	for file := range strings.FieldsSeq(built) {
		if file = strings.TrimPrefix(file, "github.com/afk/afk/"); !strings.Contains(hashed, "<"+file+">") {
			t.Errorf("hash_source misses %s", file)
		}
	}
}

func TestBuildSelectsGoFromToolCache(t *testing.T) {
	t.Parallel()
	actionDir := release.CopySource(t)
	for _, c := range []struct{ onPath, inToolCache, expected string }{
		{"1.20.14", "1.21.0", "1.21.0"},
		{"1.24.0", "1.99.0", "1.99.0"},
		{"1.24.0", "1.22.0", "1.24.0"},
		{"1.98.0", "1.99.0", "1.98.0"}, // both satisfy go.mod
	} {
		r := newFakeRunner(t).withEnv(prependPath(writeStubGo(t, c.onPath)), "GOOS=windows")
		runShell(t, r.dir, `mkdir -p tools/go/1/x64; cp -R "$GO" tools/go/1/x64/bin`, "GO="+writeStubGo(t, c.inToolCache))
		r.assertBinaryPrints(actionDir, "for "+platform, "by go"+c.expected)
	}
}

// The real Go downloads a stub toolchain from a file proxy, the only source that it accepts without the checksum database.
func TestBuildDownloadsToolchainDespiteLocalSetting(t *testing.T) {
	t.Parallel()
	actionDir, proxy := release.CopySource(t), t.TempDir()
	runShell(t, actionDir, `sed -i -e 's/^go .*/go 1.99.0/' -e '/^toolchain /d' go.mod`)
	runShell(t, proxy, `module=golang.org/toolchain@$VERSION
mkdir -p "$module"/{lib,pkg/tool} golang.org/toolchain/@v
cp -R "$GO" "$module/bin"; touch "$module"/{lib/file,pkg/tool/file,bin/gofmt}
python3 -c 'import sys, zipfile
with zipfile.ZipFile(sys.argv[1], "w") as archive:
    for name in sys.argv[2:]: archive.write(name)' "golang.org/toolchain/@v/$VERSION.zip" $(find "$module" -type f)`,
		"VERSION=v0.0.1-go1.99.0."+runtime.GOOS+"-"+runtime.GOARCH, "GO="+writeStubGo(t, "1.99.0"))

	r := newFakeRunner(t).withEnv(prependPath(), "GOTOOLCHAIN=local", "HOME="+t.TempDir(), "GOPROXY=file://"+proxy, "GOSUMDB=off")
	defer runShell(t, r.dir, `chmod -R u+w "$HOME"`, r.env...) // the module cache is read-only
	r.assertBinaryPrints(actionDir, "for "+platform, "by go1.99.0")
	harness.AssertContains(t, r.lastJobLog, "downloading go1.99.0")
}

func TestBuildErrorMessages(t *testing.T) {
	t.Parallel()
	actionDir := release.CopySource(t)
	newFakeRunner(t).assertInstallFails(actionDir, "needs Go 1.21 or later", "@v1")
	newFakeRunner(t).withEnv(prependPath(writeStubGo(t, "1.20.14"))).assertInstallFails(actionDir, "needs Go 1.21 or later", "actions/setup-go")
	newFakeRunner(t).withEnv(prependPath(writeStubProgram(t, "go", `[ "$1" = version ] && echo go version go1.24.0`))).assertInstallFails(actionDir, "did not build", "GOPROXY")
	newFakeRunner(t).withEnv(prependPath(writeStubProgram(t, "uname", "echo MINGW64_NT-10.0 x86_64"))).assertInstallFails(actionDir, "runs-on: ubuntu-latest")
}

func TestActionsCacheUsedOnlyOnDefaultBranch(t *testing.T) {
	t.Parallel()
	actionDir, path := release.CopySource(t), prependPath(writeStubGo(t, "1.24.0"))
	for ref, expected := range map[string]bool{"refs/heads/main": true, "refs/pull/2/merge": false, "refs/heads/afk/1-fix": false} {
		r := newFakeRunner(t).withEnv(path, "RUNNER_ENVIRONMENT=github-hosted", "DEFAULT_BRANCH=main", "GITHUB_REF="+ref)
		r.requireBinary(actionDir)
		if key := r.getOutput("cache-key"); (key != "") != expected {
			t.Errorf("on %s, cache-key = %q; expected one only on the default branch", ref, key)
		}
	}
}
