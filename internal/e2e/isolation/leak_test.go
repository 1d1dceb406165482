package isolation_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

func buildArchive(t *testing.T, isZip bool, files map[string]string) string {
	tree := fstest.MapFS{}
	var archive bytes.Buffer
	zipWriter := zip.NewWriter(&archive)
	for name, content := range files {
		if tree[name] = (&fstest.MapFile{Data: []byte(content), Mode: 0o644}); isZip { // Go rejects the directory entries of AddFS
			w, err := zipWriter.Create(name)
			requireNoError(t, err)
			fmt.Fprint(w, content)
		}
	}
	if isZip {
		requireNoError(t, zipWriter.Close())
		return archive.String()
	}
	compressor := gzip.NewWriter(&archive)
	tarWriter := tar.NewWriter(compressor)
	requireNoError(t, tarWriter.AddFS(tree))
	requireNoError(t, tarWriter.Close())
	requireNoError(t, compressor.Close())
	return archive.String()
}

// startRegistry serves a package named tiny to pip, npm and Go under prefix, with absolute links. It returns the URL of prefix.
func startRegistry(t *testing.T, prefix string) string {
	const wheel = "tiny-1.0-py3-none-any.whl"
	tarball := buildArchive(t, false, map[string]string{"package/package.json": `{"name":"tiny","version":"1.0.0"}`})
	digest := sha512.Sum512([]byte(tarball))
	files := map[string]string{
		"/simple/tiny/": `<html><a href="BASE/redirect/` + wheel + `">` + wheel + `</a></html>`,
		"/files/" + wheel: buildArchive(t, true, map[string]string{
			"tiny.py": "", "tiny-1.0.dist-info/RECORD": "", "tiny-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n",
			"tiny-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		}),
		"/npm/tiny": `{"name":"tiny","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":{"name":"tiny","version":"1.0.0",` +
			`"dist":{"tarball":"BASE/npm/tiny/-/tiny-1.0.0.tgz","integrity":"sha512-` + base64.StdEncoding.EncodeToString(digest[:]) + `"}}}}`,
		"/npm/tiny/-/tiny-1.0.0.tgz":           tarball,
		"/go/example.test/tiny/@v/v1.0.0.info": `{"Version":"v1.0.0"}`,
		"/go/example.test/tiny/@v/v1.0.0.mod":  "module example.test/tiny\n",
		"/go/example.test/tiny/@v/v1.0.0.zip":  buildArchive(t, true, map[string]string{"example.test/tiny@v1.0.0/go.mod": "module example.test/tiny\n"}),
	}
	return startServer(t, func(w http.ResponseWriter, r *http.Request) {
		base := "http://" + r.Host + prefix
		switch path, hasPrefix := strings.CutPrefix(r.URL.Path, prefix); {
		case hasPrefix && path == "/redirect/"+wheel:
			http.Redirect(w, r, base+"/files/"+wheel, http.StatusFound)
		case !hasPrefix || files[path] == "":
			http.Error(w, r.URL.Path+" was not found", http.StatusNotFound)
		default:
			_, _ = io.WriteString(w, strings.ReplaceAll(files[path], "BASE/", base+"/"))
		}
	}).URL + prefix
}

const npmInstallScript = "npm install --prefix web --no-audit --no-update-notifier --cache /tmp/npm "

func TestTokenInRegistryPathStaysOutsideSandbox(t *testing.T) {
	t.Parallel()
	token := deriveDummySecret("registry")
	registry := startRegistry(t, "/"+token+"/acme")
	r := newIssueHarness(t, ghtest.Config{}, map[string]string{".gitignore": "node_modules\n"})
	r.SetEnv("PIP_INDEX_URL="+registry+"/simple", "npm_config_registry="+registry+"/npm/", "GOPROXY="+registry+"/go", "GOSUMDB=off",
		"AFK_VERIFY=make test && { [ ! -d web ] || npm ci --prefix web --no-audit --no-update-notifier --cache /tmp/npm; }")
	// The log redacts the token, so the agent searches for it itself, in two halves.
	r.UseCommandAgent("set -e\n"+harness.PlanScript+harness.FixScript+`mkdir web; echo {} >web/package.json
		`+npmInstallScript+`tiny
		python3 -m pip download -vv --disable-pip-version-check --dest /tmp/wheels tiny >/tmp/pip.log
		go mod download -x example.test/tiny@v1.0.0 2>/tmp/go.log
		echo "$PIP_INDEX_URL" >index.txt
		{ env; curl -si "$PIP_INDEX_URL/missing"; } >/tmp/other.log
		if grep -rl '`+token[:9]+`''`+token[9:]+`' ~ web index.txt /tmp/npm /tmp/*.log; then exit 1; fi
		`+harness.DoneScript, "")

	run := r.Run("--review=false").RequireStatus("pr")

	assertNotPublished(t, r, run, token)
	published := runGit(t, r.GitHub.GitDir(), "", "show", workBranch+":web/package-lock.json", workBranch+":index.txt")
	harness.AssertContains(t, published, `"integrity": "sha512-`, "/withheld-by-afk\n")
	harness.AssertNotContains(t, published, "afk-mirror", "resolved")
}

func TestLockFileKeepsCommittedMirrorURL(t *testing.T) {
	t.Parallel()
	registry := startRegistry(t, "/acme/engineering")
	resolved := `"resolved": "` + registry + `/npm/tiny/-/tiny-1.0.0.tgz"`
	r := newIssueHarness(t, ghtest.Config{}, map[string]string{
		".gitignore": "node_modules\n", "web/package.json": `{"dependencies": {"tiny": "1.0.0"}}`,
		"web/package-lock.json": `{"lockfileVersion": 3, "packages": {"": {"dependencies": {"tiny": "1.0.0"}}, "node_modules/tiny": {"version": "1.0.0", ` + resolved + `}}}`,
	})
	r.SetEnv("npm_config_registry="+registry+"/npm/", "PIP_INDEX_URL="+registry+"/simple", "AFK_SETUP=true", "AFK_VERIFY=make test")
	r.UseCommandAgent("set -e\n"+harness.PlanScript+harness.FixScript+npmInstallScript+"other@npm:tiny\necho $PIP_INDEX_URL >uv.lock\n"+harness.DoneScript, "")

	r.Run("--review=false", "--max-remediations=0", "--max-attempts=1")

	assertChangedFiles(t, r, workBranch, "greet.sh", "tests/hello_test.sh", "web/package-lock.json", "web/package.json")
	harness.AssertContains(t, r.LastCommentBody(1), "uv.lock", "records a registry")
	if lock := runGit(t, r.GitHub.GitDir(), "", "show", workBranch+":web/package-lock.json"); strings.Count(lock, resolved) != 2 {
		t.Errorf("expected both packages to have %s; got:\n%s", resolved, lock)
	}
}

func TestCommittedSecretsDoNotReachModel(t *testing.T) {
	for _, name := range []string{"claude", "codex"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			removedToken, keyLines := "ghp_"+deriveDummySecret("removed"), []string{deriveDummySecret("a") + deriveDummySecret("b"), deriveDummySecret("c")}
			r := newIssueHarness(t, ghtest.Config{}, map[string]string{"old/.env": "REMOVED_TOKEN=" + removedToken + "\n"})
			r.Maintainer.CommitFiles("main", "Update files", map[string]string{"old/.env": "DEBUG=1\n"})
			for i := range 6 { // more commits than the first fetch has
				r.Maintainer.CommitFiles("main", "Update files", map[string]string{"counter": fmt.Sprintln(i)})
			}
			r.Maintainer.CommitFiles("main", "Update files", map[string]string{
				".env.production": "CURRENT_TOKEN=\"" + unregisteredToken + "\"\r\n",
				"secrets/key.pem": "-----BEGIN PRIVATE KEY-----\n" + strings.Join(keyLines, "\n") + "\n-----END PRIVATE KEY-----\n",
			})
			r.UseAgentCLI(name, []string{harness.PlanScript + "grep -rn --exclude-dir=.git . .; git show; git log -p", harness.FixScript + harness.DoneScript}, nil)

			r.Run("--review=false").RequireStatus("pr")

			var bodies strings.Builder
			for _, request := range r.Model.Requests() {
				bodies.WriteString(request.Body)
			}
			for _, expected := range []string{"+REMOVED_TOKEN=***", ":1:CURRENT_TOKEN=", "key.pem:2:***", "+DEBUG=1"} {
				if !strings.Contains(bodies.String(), expected) {
					t.Errorf("no request contains %q", expected)
				}
			}
			for _, secret := range append(keyLines, removedToken, unregisteredToken) {
				if strings.Contains(bodies.String(), secret) {
					t.Errorf("a request contains %q", secret)
				}
			}
		})
	}
}
