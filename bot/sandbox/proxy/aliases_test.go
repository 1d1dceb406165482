package proxy

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"
)

// wordToken is not recognisable as a token, so only its position protects it.
const wordToken = "correct-horse"

// startAliasedMirror returns the alias of handler's server with suffix, and a function that sends a request to the proxy.
func startAliasedMirror(t *testing.T, suffix string, allowRegistries bool, handler http.HandlerFunc) (string, func(method, target string) *httptest.ResponseRecorder) {
	mirror := httptest.NewServer(handler)
	t.Cleanup(mirror.Close)
	mirrorURL, _ := url.Parse(mirror.URL + suffix)
	host, _ := ParseHost(mirror.URL)
	aliases := NewAliases(1024)
	server := NewServer(Policy{AllowRegistries: allowRegistries, Mirrors: []Host{host}, Aliases: aliases}, NewUpstream(func(string) string { return "" }))
	return aliases.AddMirror(mirrorURL, nil), func(method, target string) *httptest.ResponseRecorder {
		response := httptest.NewRecorder()
		server.ServeHTTP(response, httptest.NewRequest(method, target, nil))
		if received := fmt.Sprint(response.Header(), response.Body); strings.Contains(received, wordToken) {
			t.Errorf("the response to %s contains the token: %s", target, received)
		}
		return response
	}
}

func TestAliasRewritesLinks(t *testing.T) {
	documents := map[string]string{
		"HTML": `<html><title>Index of PAGE</title><a href="LINK#sha256=0">a.whl</a>`, "Python JSON": `{"files":[{"url":"LINK"}]}`,
		"packument": `{"versions":{"1":{"dependencies":{"url":"1"},"dist":{"tarball":"LINK"}}}}`, "Cargo": `{"dl":"LINK"}`, "redirect": "",
	}
	for _, c := range []struct{ mirror, link, expectedURI string }{
		{"/TOKEN/simple", "ORIGIN/TOKEN/simple/a/a.whl", "/TOKEN/simple/a/a.whl"},
		{"/TOKEN/simple/", "ORIGIN/files/TOKEN/a.whl?v=1", "/files/TOKEN/a.whl?v=1"},
		{"/TOKEN/simple", "/TOKEN/files/a.whl", "/TOKEN/files/a.whl"},
		{"/TOKEN/simple", "../../files/a.whl", "/TOKEN/files/a.whl"},
		{"/TOKEN/simple", "/files/a.whl", "/files/a.whl"},
		{"/simple?t=TOKEN", "a.whl", "/simple/a/a.whl?t=TOKEN"},
		{"/simple?t=TOKEN", "ORIGIN/a.whl?t=TOKEN", "/a.whl?t=TOKEN"},
	} {
		for format, document := range documents {
			expand := strings.NewReplacer("TOKEN", wordToken).Replace
			alias, send := startAliasedMirror(t, expand(c.mirror), true, func(w http.ResponseWriter, r *http.Request) {
				link := strings.ReplaceAll(expand(c.link), "ORIGIN", "http://"+r.Host)
				switch {
				case r.RequestURI == expand(c.expectedURI):
					fmt.Fprint(w, "\x00archive")
				case !strings.HasSuffix(r.URL.Path, "/simple/a/") || !strings.Contains(r.RequestURI, wordToken):
					http.Error(w, r.RequestURI, http.StatusNotFound)
				case format == "redirect":
					http.Redirect(w, r, link, http.StatusFound)
				default:
					if format == "packument" {
						link = strings.ReplaceAll(link, "/", `\/`)
					}
					w.Header().Set("Content-Encoding", "gzip")
					compressor := gzip.NewWriter(w)
					_, _ = io.WriteString(compressor, strings.NewReplacer("LINK", link, "PAGE", r.RequestURI).Replace(document))
					compressor.Close()
				}
			})
			alias = strings.TrimSuffix(alias, "/")
			send(http.MethodGet, alias+"/missing")
			index := send(http.MethodGet, alias+"/a/")
			link := regexp.MustCompile(`http://[^"#]+`).FindString(index.Header().Get("Location") + index.Body.String())
			if link == "" || send(http.MethodGet, link).Body.String() != "\x00archive" {
				t.Errorf("%s with %v: the link in %q does not lead to the archive", format, c, index.Body)
			}
		}
	}
}

func TestAliasRejectsRequestsOutsidePolicy(t *testing.T) {
	for _, c := range []struct {
		allowRegistries bool
		method, suffix  string
		expectedStatus  int
	}{
		{false, http.MethodGet, "/a", http.StatusForbidden},
		{true, http.MethodPut, "/a", http.StatusMethodNotAllowed},
		{true, http.MethodPost, "/a", http.StatusMethodNotAllowed},
		{true, http.MethodGet, "/%2e%2e/a", http.StatusBadRequest},
		{true, http.MethodGet, "1/a", http.StatusBadRequest},
	} {
		alias, send := startAliasedMirror(t, "/"+wordToken, c.allowRegistries, func(http.ResponseWriter, *http.Request) { t.Errorf("%v reached the mirror", c) })
		if status := send(c.method, alias+c.suffix).Code; status != c.expectedStatus {
			t.Errorf("%v: status = %d", c, status)
		}
	}
}

func FuzzRewriteDocumentOmitsToken(f *testing.F) {
	for _, document := range []string{`{"dl":"URL/{crate}"} {"a":"URL"`, `<html><base href="URL/"><a href=a data-x="URL">URL</a>`, "see URL"} {
		f.Add(document)
	}
	const token = "aBcD3fGh1jKlMn0p"
	page, _ := url.Parse("https://m.test/" + token + "/simple")
	f.Fuzz(func(t *testing.T, document string) {
		aliases := NewAliases(1024)
		aliases.AddMirror(page, []string{token})
		m := aliases.mirrors[0]
		rewriter := indexRewriter{page, func(base *url.URL, link string) string { return aliases.rewriteLink(m, base, link) }, m.redactor.Replace}
		document = strings.ReplaceAll(document, "URL", page.String())
		if got := rewriter.rewriteDocument(document, http.DetectContentType([]byte(document)), ""); strings.Contains(got, token) {
			t.Errorf("rewriteDocument(%q) = %q; expected no token", document, got)
		}
	})
}
