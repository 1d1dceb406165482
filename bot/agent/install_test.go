package agent

import (
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
)

func writeFile(t testing.TB, path, content string) {
	t.Helper()
	requireNoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	requireNoError(t, os.WriteFile(path, []byte(content), 0o755))
}

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// buildTestPackage returns a tarball that contains script, and its pinnedRelease.
func buildTestPackage(t *testing.T, script string) ([]byte, pinnedRelease) {
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "package/package.json"), `{"name": "tool", "version": "1.0.0"}`)
	writeFile(t, filepath.Join(dir, "package/bin/tool"), script)
	requireNoError(t, os.Chmod(filepath.Join(dir, "package/bin"), 0o700))
	tarball, err := exec.Command("tar", "-czf", "-", "-C", dir, "package").Output()
	requireNoError(t, err)
	hash := sha512.Sum512(tarball)
	return tarball, pinnedRelease{name: "tool", version: "1", packageSpec: "tool@1.0.0", executable: "bin/tool", integrity: "sha512-" + base64.StdEncoding.EncodeToString(hash[:])}
}

// newConfigWithStubs returns a Config with scripts first on its PATH.
func newConfigWithStubs(t *testing.T, scripts map[string]string) Config {
	dir := t.TempDir()
	for name, script := range scripts {
		writeFile(t, filepath.Join(dir, name), "#!/bin/sh\n"+script+"\n")
	}
	return Config{CacheDir: filepath.Join(t.TempDir(), "cache [1]"), Environ: []string{"PATH=" + dir + ":" + os.Getenv("PATH"), "HOME=" + dir}}
}

// newConfigWithStubNPM returns a Config whose stub npm provides one test package, and that package's pinnedRelease.
func newConfigWithStubNPM(t *testing.T) (Config, func(string) pinnedRelease) {
	tarball, pin := buildTestPackage(t, "#!/bin/sh\n")
	path := filepath.Join(t.TempDir(), "tool.tgz")
	writeFile(t, path, string(tarball))
	return newConfigWithStubs(t, map[string]string{"npm": "cp '" + path + "' ."}), func(string) pinnedRelease { return pin }
}

// startRegistry starts an npm registry with one package, and returns the environment entry that selects it.
func startRegistry(t *testing.T, tarball []byte, integrity string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/tool.tgz" {
			_, _ = w.Write(tarball)
			return
		}
		fmt.Fprintf(w, `{"name": "tool", "versions": {"1.0.0": {"name": "tool", "version": "1.0.0", "dist": {"tarball": "http://%s/tool.tgz", "integrity": %q}}}}`, r.Host, integrity)
	}))
	t.Cleanup(server.Close)
	return "npm_config_registry=" + server.URL
}

func TestInstallDownloadsWithRealNPM(t *testing.T) {
	npm, err := exec.LookPath("npm")
	requireNoError(t, err)
	script := "#!/bin/sh\n" + strings.Repeat("# More than one chunk.\n", 200_000)
	tarball, pin := buildTestPackage(t, script)
	for name, stubs := range map[string]map[string]string{
		"without npm pack or gzip":       {"gzip": "exit 1", "npm": `[ "$1" != pack ] && exec '` + npm + `' "$@"`},
		"with a cache of another layout": {"npm": `[ "$1" = cache ] || exec '` + npm + `' "$@"`},
	} {
		t.Run(name, func(t *testing.T) {
			c := newConfigWithStubs(t, stubs)
			c.Environ = append(c.Environ, startRegistry(t, tarball, pin.integrity))
			p, err := findOrInstallCLI(t.Context(), c, func(string) pinnedRelease { return pin })
			requireNoError(t, err)
			if got, _ := os.ReadFile(p.path); string(got) != script || countCacheEntries(t, c) != 1 {
				t.Errorf("installed %d of %d bytes with %d cache entries; expected all bytes and 1 entry", len(got), len(script), countCacheEntries(t, c))
			}
		})
	}
}

func TestInstallIgnoresRegistryIntegrity(t *testing.T) {
	_, pin := buildTestPackage(t, "#!/bin/sh\n")
	tarball, other := buildTestPackage(t, "#!/bin/sh\necho other\n")
	c := newConfigWithStubs(t, nil)
	c.Environ = append(c.Environ, startRegistry(t, tarball, other.integrity))
	if _, err := findOrInstallCLI(t.Context(), c, func(string) pinnedRelease { return pin }); err == nil || !strings.Contains(err.Error(), other.integrity+", not the pinned") {
		t.Errorf("findOrInstallCLI() = %v; expected a hash mismatch", err)
	}
}

func TestInstallVerifiesCachedTarball(t *testing.T) {
	_, pin := buildTestPackage(t, "#!/bin/sh\n")
	other, _ := buildTestPackage(t, "#!/bin/sh\necho other\n")
	path := filepath.Join(t.TempDir(), "other.tgz")
	writeFile(t, path, string(other))
	stored, _ := pin.findCachedTarball("npm")
	c := newConfigWithStubs(t, map[string]string{"npm": fmt.Sprintf("mkdir -p %s; cp '%s' %s", filepath.Dir(stored), path, stored)})
	if _, err := findOrInstallCLI(t.Context(), c, func(string) pinnedRelease { return pin }); err == nil || !strings.Contains(err.Error(), "not the pinned") {
		t.Errorf("findOrInstallCLI() = %v; expected a hash mismatch", err)
	}
}

func TestExtractTarballRequiresTarButNotNode(t *testing.T) {
	tarball, _ := buildTestPackage(t, "#!/bin/sh\n")
	for broken, expectsError := range map[string]bool{"node": false, "tar": true} {
		dir := t.TempDir()
		writeFile(t, filepath.Join(dir, "tool.tgz"), string(tarball))
		err := extractTarball(t.Context(), "tool.tgz", dir, newConfigWithStubs(t, map[string]string{broken: "cat >/dev/null; exit 1"}).Environ)
		if unpacked := (installedCLI{path: filepath.Join(dir, "package/bin/tool")}).hasExecutable(); (err != nil) != expectsError || unpacked == expectsError {
			t.Errorf("broken %s: extractTarball() = %v, extracted = %v", broken, err, unpacked)
		}
	}
}

func countCacheEntries(t *testing.T, c Config) int {
	entries, err := os.ReadDir(c.CacheDir)
	requireNoError(t, err)
	return len(entries)
}

func TestConcurrentInstallsCreateOneCacheEntry(t *testing.T) {
	c, getRelease := newConfigWithStubNPM(t)
	var jobs errgroup.Group
	for range 6 {
		jobs.Go(func() error {
			p, err := findOrInstallCLI(t.Context(), c, getRelease)
			if err != nil {
				return err
			}
			_, err = exec.LookPath(p.path)
			return err
		})
	}
	requireNoError(t, jobs.Wait())
	if n := countCacheEntries(t, c); n != 1 {
		t.Errorf("the cache has %d entries; expected 1", n)
	}

	c.Environ = []string{"PATH="} // a cache hit needs no npm
	p, err := findOrInstallCLI(t.Context(), c, getRelease)
	requireNoError(t, err)
	info, err := os.Stat(filepath.Dir(p.path))
	if requireNoError(t, err); info.Mode()&0o005 != 0o005 {
		t.Errorf("the sandbox's user cannot read a directory of mode %v", info.Mode())
	}
}

func TestInstallRejectsHashMismatch(t *testing.T) {
	c, getRelease := newConfigWithStubNPM(t)
	other := getRelease("")
	other.integrity = "sha512-other"
	_, err := findOrInstallCLI(t.Context(), c, func(string) pinnedRelease { return other })
	if err == nil || !strings.Contains(err.Error(), "not the pinned") || countCacheEntries(t, c) != 0 {
		t.Errorf("findOrInstallCLI() = %v with %d cache entries; expected a hash mismatch and 0", err, countCacheEntries(t, c))
	}
}

func TestInstallRestoresMissingExecutable(t *testing.T) {
	c, getRelease := newConfigWithStubNPM(t)
	p, err := findOrInstallCLI(t.Context(), c, getRelease)
	requireNoError(t, err)
	requireNoError(t, os.Remove(p.path))
	if _, err := findOrInstallCLI(t.Context(), c, getRelease); err != nil || !p.hasExecutable() {
		t.Errorf("findOrInstallCLI() = %v; expected the executable to be reinstalled", err)
	}
}

func TestInstallErrorMessages(t *testing.T) {
	failing := t.TempDir()
	writeFile(t, filepath.Join(failing, "npm"), "#!/bin/sh\necho 'npm error E403' >&2; exit 1\n")
	for expected, c := range map[string]Config{
		"claude, codex or command": {Name: "gemini"},
		"`agent-path` must name":   {Name: "codex", ExecutablePath: failing},
		"npm is not on PATH":       {CacheDir: t.TempDir(), Environ: []string{"PATH=."}},
		"npm error E403":           {CacheDir: t.TempDir(), Environ: []string{"PATH=" + failing}},
	} {
		if _, err := Install(t.Context(), c); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("Install() = %v; expected an error containing %q", err, expected)
		}
	}
}

func TestReleasesPinEveryPlatform(t *testing.T) {
	hashes := map[string]bool{}
	for _, platform := range []string{"linux-x64", "linux-arm64", "darwin-x64", "darwin-arm64"} {
		hashes[getClaudeRelease(platform).integrity], hashes[getCodexRelease(platform).integrity] = true, true
	}
	if len(hashes) != 8 || hashes[""] {
		t.Errorf("hashes = %v; expected 8 distinct values", hashes)
	}
}

func TestFindCustomCLIMountsOnlyItsPackage(t *testing.T) {
	home, err := filepath.EvalSymlinks(t.TempDir())
	requireNoError(t, err)
	for _, file := range []string{"claude", "lib/node_modules/@openai/codex/bin/codex.js", "native/bin/codex", "native/codex-package.json"} {
		writeFile(t, filepath.Join(home, file), "")
	}
	requireNoError(t, os.Symlink("lib/node_modules/@openai/codex/bin/codex.js", filepath.Join(home, "codex")))
	for path, expected := range map[string]string{"claude": "claude", "codex": "lib/node_modules", home + "/native/bin/codex": "native"} {
		if p, err := findCustomCLI(path, []string{"PATH=" + home}); err != nil || p.root != filepath.Join(home, expected) {
			t.Errorf("findCustomCLI(%s) = root %q, %v; expected %s", path, p.root, err, expected)
		}
	}
}
