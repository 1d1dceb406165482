package proxy

import (
	"bufio"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/afk/afk/bot/text"
)

const maxIndexBytes = 256 << 20

var (
	// Range is omitted, because part of an index cannot be rewritten.
	aliasRequestHeaders  = []string{"Accept", "Authorization", "Content-Encoding", "Content-Type", "Git-Protocol", "If-Modified-Since", "If-None-Match", "User-Agent"}
	aliasResponseHeaders = []string{"Cache-Control", "Content-Type", "Etag", "Last-Modified", "Retry-After"}
	// These POST requests only read. The token may also permit publishing.
	readOnlyPostPattern = text.NewLazyRegexp(`/(?:git-upload-pack|-/npm/v1/security/[\w/]+)$`)
)

// serveAlias forwards a request for an alias to its mirror, subject to the policy for the mirror's host.
func (s *Server) serveAlias(w http.ResponseWriter, r *http.Request) {
	target, mirror := s.policy.Aliases.resolveAlias(r.URL)
	if target == nil {
		http.Error(w, "afk: invalid mirror URL", http.StatusBadRequest)
		return
	}
	if r.Method != http.MethodGet && r.Method != http.MethodHead && (r.Method != http.MethodPost || !readOnlyPostPattern().MatchString(r.URL.Path)) {
		http.Error(w, "afk: the mirror is read-only", http.StatusMethodNotAllowed)
		return
	}
	host, route, ok := s.authorizeRequest(w, r, &url.URL{Scheme: target.Scheme, Host: target.Host})
	if !ok {
		return
	}
	response, err := s.getAliasTransport(target, route).RoundTrip(buildAliasRequest(r, target))
	if err == nil {
		defer response.Body.Close()
		s.allowRedirectHost(host, route, response)
		err = s.relayAliasResponse(w, response, mirror)
	}
	if err != nil {
		writeUnreachableError(w, host, errors.New(mirror.redactor.Replace(err.Error())))
	}
}

func buildAliasRequest(r *http.Request, target *url.URL) *http.Request {
	out := &http.Request{Method: r.Method, URL: target, Header: http.Header{"Accept-Encoding": {"identity"}}}
	if r.Method == http.MethodPost {
		out.Body, out.ContentLength = r.Body, r.ContentLength
	}
	for _, name := range aliasRequestHeaders {
		if values := r.Header[name]; values != nil {
			out.Header[name] = values
		}
	}
	if strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		out.Header.Set("Accept-Encoding", "gzip")
	}
	return out.WithContext(r.Context())
}

// getAliasTransport reuses connections, because an installation makes thousands of requests.
func (s *Server) getAliasTransport(target *url.URL, route hostRoute) *http.Transport {
	origin := formatOrigin(target)
	transport, exists := s.aliasTransports.Load(origin)
	if !exists {
		created := s.newTransport(target.Scheme, route)
		created.MaxIdleConnsPerHost, created.IdleConnTimeout = 32, 10*time.Second
		transport, _ = s.aliasTransports.LoadOrStore(origin, created)
	}
	return transport.(*http.Transport)
}

func (s *Server) newTransport(scheme string, route hostRoute) *http.Transport {
	transport := &http.Transport{DisableCompression: true}
	if route.proxyURL != nil {
		transport.Proxy = http.ProxyURL(route.proxyURL)
	} else {
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) { return s.upstream.dialRoute(ctx, route) }
	}
	if scheme == "https" || route.proxyURL != nil && route.proxyURL.Scheme == "https" {
		transport.TLSClientConfig = s.upstream.tlsConfig().Clone()
	}
	return transport
}

// relayAliasResponse returns an error only before it has written the status.
func (s *Server) relayAliasResponse(w http.ResponseWriter, response *http.Response, m *aliasedMirror) error {
	page := response.Request.URL
	rewriter := indexRewriter{
		redact:      m.redactor.Replace,
		rewriteLink: func(base *url.URL, link string) string { return s.policy.Aliases.rewriteLink(m, base, link) },
		page:        page,
	}
	var body io.Reader = http.NoBody // errors and redirects often repeat the request's path
	if response.StatusCode/100 == 2 && response.Request.Method != http.MethodHead {
		var err error
		if body, err = readAliasBody(response, rewriter); err != nil {
			return err
		}
	}
	for _, name := range aliasResponseHeaders {
		if value := response.Header.Get(name); value != "" {
			w.Header().Set(name, rewriter.redact(value))
		}
	}
	if location := response.Header.Get("Location"); location != "" {
		w.Header().Set("Location", rewriter.rewriteLink(page, location))
	}
	w.WriteHeader(response.StatusCode)
	if _, err := io.Copy(w, body); err != nil {
		panic(http.ErrAbortHandler) // abort the connection so that the client detects the truncation
	}
	return nil
}

// readAliasBody streams an archive, and rewrites text. It decides by content, because static mirrors mislabel their files.
func readAliasBody(response *http.Response, rewriter indexRewriter) (body io.Reader, err error) {
	body = response.Body
	contentType := response.Header.Get("Content-Type")
	switch encoding := strings.ToLower(response.Header.Get("Content-Encoding")); {
	case encoding == "" || encoding == "identity":
	case encoding != "gzip":
		return nil, fmt.Errorf("unsupported Content-Encoding %.20q", encoding)
	case slices.ContainsFunc([]string{".gz", ".tgz", ".crate"}, func(suffix string) bool { return strings.HasSuffix(response.Request.URL.Path, suffix) }) &&
		response.Request.Header.Get("Accept-Encoding") == "identity": // the header describes the archive itself
	default:
		if body, err = gzip.NewReader(body); err != nil {
			return nil, err
		}
	}
	buffered := bufio.NewReader(body)
	head, _ := buffered.Peek(512) // a later read returns any other error than EOF
	detectedType := http.DetectContentType(head)
	if !strings.HasPrefix(detectedType, "text/") || strings.HasPrefix(contentType, "application/x-git-") {
		return buffered, nil
	}
	content, err := io.ReadAll(io.LimitReader(buffered, maxIndexBytes+1))
	if err == nil && len(content) > maxIndexBytes {
		err = fmt.Errorf("the index exceeds %d MiB", maxIndexBytes>>20)
	}
	return strings.NewReader(rewriter.rewriteDocument(string(content), detectedType, contentType)), err
}
