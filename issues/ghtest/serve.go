package ghtest

import (
	"compress/gzip"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// RequestKind is the service that a request addresses.
type RequestKind string

// Request kinds.
const (
	REST     RequestKind = "rest"
	GraphQL  RequestKind = "graphql"
	Git      RequestKind = "git"
	LFS      RequestKind = "lfs"
	Download RequestKind = "download" // logs and attachments
)

// Request is one HTTP request that the server received.
type Request struct {
	Kind    RequestKind
	Method  string
	Path    string // without /api/v3
	Query   url.Values
	Header  http.Header
	Body    string   // API requests only
	Refs    []string // pushes only
	IsWrite bool     // a push, an upload, a mutation, or a REST call that would change the repository
	Actor   string   // the token's REST login; empty without a valid token
	Status  int      // zero before the response, and for a dropped response
}

// IsAPI reports whether the request counts against GitHub's API quotas.
func (r Request) IsAPI() bool { return r.Kind == REST || r.Kind == GraphQL }

// String returns the method and the path.
func (r Request) String() string { return r.Method + " " + r.Path }

// exchange is the state of one in-flight request.
type exchange struct {
	server *Server
	Request
	httpRequest *http.Request
	body        []byte
	token       *token
	graphQL     *graphQLRequest
	push        *pushRequest
}

// maxRequestBytes exceeds GitHub's limits for API requests and the size of any test's push.
const maxRequestBytes = 512 << 20

func classifyAPIRequest(r *http.Request) RequestKind {
	return ifElse(r.URL.Path == "/graphql", GraphQL, REST)
}

func (s *Server) classifyWebRequest(r *http.Request) RequestKind {
	switch path := r.URL.Path; {
	case s.config.Enterprise && path == "/api/graphql":
		return GraphQL
	case s.config.Enterprise && strings.HasPrefix(path, "/api/v3/"):
		return REST
	case strings.Contains(path, "/info/lfs/"):
		return LFS
	case slices.ContainsFunc([]string{"/info/refs", "/" + uploadPackService, "/" + receivePackService}, func(end string) bool { return strings.HasSuffix(path, end) }):
		return Git
	}
	return Download
}

func (s *Server) serveRequest(w http.ResponseWriter, r *http.Request, kind RequestKind) {
	s.requestMu.RLock()
	defer s.requestMu.RUnlock()
	body, err := readBody(w, r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	x := s.newExchange(r, kind, body)
	logged := x.Request

	s.mu.Lock()
	if x.token = s.findValidToken(extractCredential(r)); x.token != nil {
		logged.Actor = x.token.account.restLogin()
	}
	x.Request = logged
	s.requests = append(s.requests, &logged)
	interceptors := s.interceptors
	s.mu.Unlock()

	w.Header().Set("Date", s.Now().Format(http.TimeFormat))
	x.runInterceptors(&statusWriter{w, func(status int) {
		defer s.lockState()()
		logged.Status = status
	}}, interceptors)
}

func readBody(w http.ResponseWriter, r *http.Request) (_ []byte, err error) {
	body := r.Body
	if r.Header.Get("Content-Encoding") == "gzip" {
		if body, err = gzip.NewReader(body); err != nil {
			return nil, err
		}
	}
	return io.ReadAll(http.MaxBytesReader(w, body, maxRequestBytes))
}

func (s *Server) newExchange(r *http.Request, kind RequestKind, body []byte) *exchange {
	x := &exchange{server: s, httpRequest: r, body: body}
	x.Request = Request{Kind: kind, Method: r.Method, Path: r.URL.Path, Query: r.URL.Query(), Header: r.Header}
	switch kind {
	case REST:
		x.Path, x.Body = s.trimRESTPrefix(x.Path), string(body)
		x.IsWrite = r.Method != http.MethodGet && r.Method != http.MethodHead && strings.HasPrefix(x.Path, "/repos")
	case GraphQL:
		x.Body, x.graphQL = string(body), parseGraphQLRequest(body)
		x.IsWrite = x.graphQL.isMutation()
	case Git:
		if strings.HasSuffix(x.Path, receivePackService) {
			x.push = parsePush(body)
			x.Refs = mapSlice(x.push.updates, func(u RefUpdate) string { return u.Ref })
			x.IsWrite = len(x.Refs) > 0 // before a large push, git probes with an empty one
		}
	case LFS:
		x.IsWrite = r.Method == http.MethodPut
	}
	return x
}

func (s *Server) trimRESTPrefix(path string) string {
	return strings.TrimPrefix(path, ifElse(s.config.Enterprise, "/api/v3", ""))
}

func (x *exchange) runInterceptors(w http.ResponseWriter, interceptors []*Interceptor) {
	if len(interceptors) > 0 {
		(*interceptors[0])(w, x.Request, func(w http.ResponseWriter) { x.runInterceptors(w, interceptors[1:]) })
		return
	}
	if len(x.Header.Values("Authorization")) > 1 {
		http.Error(w, `Duplicate header: "Authorization"`, http.StatusBadRequest)
		return
	}
	switch x.Kind {
	case REST:
		x.serveREST().writeTo(w)
	case GraphQL:
		x.serveGraphQL().writeTo(w)
	case Git:
		x.serveGit(w)
	case LFS:
		x.serveLFS().writeTo(w)
	case Download:
		x.serveDownload(w)
	}
}

// hasInvalidCredential looks the token up again, because an interceptor may have expired it.
func (x *exchange) hasInvalidCredential() bool {
	secret := extractCredential(x.httpRequest)
	x.token = x.server.findValidToken(secret)
	return x.token == nil && secret != ""
}

// buildAPIHeader returns the token and rate limit headers of an API response.
// No quota is enforced; simulate exhaustion with FailRequests.
func (x *exchange) buildAPIHeader(resource string) http.Header {
	h := buildRateLimitHeader(resource, hourlyQuota-1, x.server.Now().Add(time.Hour))
	if t := x.token; t != nil && !t.account.isBot {
		h.Set("X-OAuth-Scopes", "repo")
		if !t.expiresAt.IsZero() {
			h.Set("GitHub-Authentication-Token-Expiration", t.expiresAt.Format("2006-01-02 15:04:05 MST"))
		}
	}
	if x.server.config.Enterprise {
		h.Set("X-GitHub-Enterprise-Version", ifElse(x.server.settings.DisableIssueDependencies, "3.17.0", "3.19.0"))
	}
	return h
}

// response is an HTTP response. A []byte body is sent unchanged; any other is encoded as JSON.
type response struct {
	status int
	header http.Header
	body   any
}

func (r response) encodeBody() []byte {
	if raw, ok := r.body.([]byte); ok || r.body == nil {
		return raw
	}
	return mustSucceed(json.Marshal(r.body))
}

func (r response) withHeader(key, value string) response {
	if r.header = r.header.Clone(); r.header == nil {
		r.header = http.Header{}
	}
	r.header.Set(key, value)
	return r
}

func (r response) writeTo(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	for key, values := range r.header {
		w.Header()[http.CanonicalHeaderKey(key)] = values
	}
	w.WriteHeader(r.status)
	_, _ = w.Write(r.encodeBody()) // the client may have been killed
}

// statusWriter calls onStatus before the client can observe the status.
type statusWriter struct {
	http.ResponseWriter
	onStatus func(status int)
}

func (w *statusWriter) WriteHeader(status int) {
	if w.onStatus != nil {
		w.onStatus(status)
		w.onStatus = nil
		w.ResponseWriter.WriteHeader(status)
	}
}

func (w *statusWriter) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	return w.ResponseWriter.Write(p)
}

func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
