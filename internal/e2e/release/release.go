// Package release builds and serves afk releases on loopback, for its tests and for the benchmarks.
package release

import (
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/afk/afk/internal/fixture"
	"github.com/afk/afk/internal/testenv"
)

// The version and platform of every Release.
const (
	Version  = "v1.2.3"
	Platform = runtime.GOOS + "_" + runtime.GOARCH
)

// CopySource copies afk's source without .git, as a runner has it, and returns the directory.
func CopySource(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	runScript(t, testenv.ModuleRoot(), `cp -R .gitignore LICENSE action action.yml bot cmd go.mod go.sum internal issues "$TO"; rm -f "$TO/action/release.txt"`, append(fixture.HostEnv(), "TO="+dir))
	return dir
}

// A Release is a source tree in which dist.sh ran, and a server with its archives.
type Release struct {
	SourceDir     string
	Server        *httptest.Server
	DownloadCount atomic.Int32
}

// NewRelease builds a release with the Go on env's PATH, and serves it.
func NewRelease(t testing.TB, env ...string) *Release {
	t.Helper()
	r := &Release{SourceDir: CopySource(t)}
	mux := http.NewServeMux()
	mux.Handle("/assets/", http.StripPrefix("/assets", http.FileServer(http.Dir(filepath.Join(r.SourceDir, "dist")))))
	mux.HandleFunc("/acme/afk/releases/download/"+Version+"/{name}", func(w http.ResponseWriter, req *http.Request) {
		r.DownloadCount.Add(1)
		http.Redirect(w, req, "/assets/"+req.PathValue("name"), http.StatusFound)
	})
	r.Server = httptest.NewServer(mux)
	t.Cleanup(r.Server.Close)
	runScript(t, r.SourceDir, "action/dist.sh "+Version+" "+Platform+"; cp dist/release.txt action/",
		slices.Concat(fixture.HostEnv(), env, []string{"GITHUB_SERVER_URL=" + r.Server.URL, "GITHUB_REPOSITORY=acme/afk"}))
	return r
}

func runScript(t testing.TB, dir, script string, env []string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "bash", "-euc", script)
	cmd.Dir, cmd.Env = dir, env
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
}
