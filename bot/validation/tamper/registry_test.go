package tamper

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
)

// startRegistry serves one small package each to npm, Go and pip.
func startRegistry(t *testing.T) *httptest.Server {
	const wheel, goMod = "dep-1.0-py3-none-any.whl", "module example.com/dep\n"
	tarball := buildTarball(t, fileMap{"package/package.json": `{"name": "dep", "version": "1.0.0"}`, "package/index.js": ""})
	sum := sha512.Sum512([]byte(tarball))
	served := map[string]string{
		"/dep/-/dep-1.0.0.tgz":            tarball,
		"/example.com/dep/@v/v1.0.0.info": `{"Version": "v1.0.0"}`,
		"/example.com/dep/@v/v1.0.0.mod":  goMod,
		"/example.com/dep/@v/v1.0.0.zip":  buildZip(t, fileMap{"example.com/dep@v1.0.0/go.mod": goMod, "example.com/dep@v1.0.0/dep.go": "package dep\n"}),
		"/simple/dep/":                    `<!DOCTYPE html><a href="/` + wheel + `">` + wheel + `</a>`,
		"/" + wheel: buildZip(t, fileMap{
			"dep.py":                     "",
			"dep-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: dep\nVersion: 1.0\n",
			"dep-1.0.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
			"dep-1.0.dist-info/RECORD":   "",
		}),
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if body, ok := served[r.URL.Path]; ok {
			fmt.Fprint(w, body)
		} else {
			http.NotFound(w, r)
		}
	}))
	served["/dep"] = fmt.Sprintf(`{"name": "dep", "dist-tags": {"latest": "1.0.0"}, "time": {"1.0.0": "2020-01-01T00:00:00Z"}, "versions": {"1.0.0": {"name": "dep", "version": "1.0.0",
		"dist": {"tarball": "http://%s/dep/-/dep-1.0.0.tgz", "integrity": "sha512-%s"}}}}`, server.Listener.Addr(), base64.StdEncoding.EncodeToString(sum[:]))
	server.Start()
	t.Cleanup(server.Close)
	return server
}

func buildTarball(t *testing.T, r fileMap) string {
	var b bytes.Buffer
	z := gzip.NewWriter(&b)
	w := tar.NewWriter(z)
	for name, content := range r {
		requireNoError(t, w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))}))
		fmt.Fprint(w, content)
	}
	requireNoError(t, w.Close())
	requireNoError(t, z.Close())
	return b.String()
}

func buildZip(t *testing.T, r fileMap) string {
	var b bytes.Buffer
	w := zip.NewWriter(&b)
	for name, content := range r {
		file, err := w.Create(name)
		requireNoError(t, err)
		fmt.Fprint(file, content)
	}
	requireNoError(t, w.Close())
	return b.String()
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
