package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxBlockedHosts  = 20
	maxRedirectHosts = 100
)

var errHostBlocked = errors.New("host blocked")

// A Server is an HTTP proxy that enforces a Policy on CONNECT and plain requests.
// A tunnel closes when its request's context is done.
type Server struct {
	policy   Policy
	upstream *Upstream

	hasAllowedRequest atomic.Bool
	aliasTransports   sync.Map // *http.Transport by origin

	mu            sync.Mutex
	blockedHosts  []BlockedHost
	redirectHosts map[Host]networkZone
}

// NewServer returns a proxy for one sandboxed command.
func NewServer(policy Policy, upstream *Upstream) *Server {
	return &Server{policy: policy, upstream: upstream, redirectHosts: map[Host]networkZone{}}
}

// BlockedHosts returns the first 20 hosts that the server blocked.
func (s *Server) BlockedHosts() []BlockedHost {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.blockedHosts)
}

// HasAllowedRequest reports whether the policy has allowed a request, even one to an unreachable host.
func (s *Server) HasAllowedRequest() bool { return s.hasAllowedRequest.Load() }

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if s.policy.Aliases.isAlias(r.URL) {
		s.serveAlias(w, r)
		return
	}
	target := &url.URL{Scheme: r.URL.Scheme, Host: r.URL.Host}
	if r.Method == http.MethodConnect {
		target.Scheme = "https"
	}
	switch host, route, ok := s.authorizeRequest(w, r, target); {
	case !ok:
	case r.Method == http.MethodConnect:
		s.serveConnect(w, r, host, route)
	default:
		s.forwardRequest(w, r, host, route)
	}
}

// authorizeRequest returns the route to target. If there is none, it writes the error response.
func (s *Server) authorizeRequest(w http.ResponseWriter, r *http.Request, target *url.URL) (_ Host, _ hostRoute, ok bool) {
	host, err := ParseHost(target.Host)
	if err != nil || host.isWildcard() || target.Scheme != "http" && target.Scheme != "https" {
		http.Error(w, "afk: invalid proxy request; use an absolute http URL, or CONNECT host:port", http.StatusBadRequest)
		return host, hostRoute{}, false
	}
	route, err := s.resolveRoute(r.Context(), host, target)
	if errors.Is(err, errHostBlocked) {
		http.Error(w, fmt.Sprintf("afk: the sandbox blocked host %s. A maintainer can allow it with `%s`.", host, s.recordBlockedHost(host).Option), http.StatusForbidden)
		return host, route, false
	}
	s.hasAllowedRequest.Store(true)
	if err != nil {
		writeUnreachableError(w, host, err)
	}
	return host, route, err == nil
}

// ServeAliases is like ServeHTTP, but is not a proxy for other URLs.
func (s *Server) ServeAliases(w http.ResponseWriter, r *http.Request) {
	if !s.policy.Aliases.isAlias(r.URL) {
		http.NotFound(w, r)
		return
	}
	s.serveAlias(w, r)
}

// resolveRoute resolves host once, and only if the policy allows it: a DNS query can also exfiltrate data.
func (s *Server) resolveRoute(ctx context.Context, host Host, target *url.URL) (hostRoute, error) {
	allowedZone := s.policy.maxAllowedZone(host) // outside the lock, because it may run npm
	s.mu.Lock()
	allowedZone = max(allowedZone, s.redirectHosts[host])
	s.mu.Unlock()
	if allowedZone == zoneNone {
		return hostRoute{}, errHostBlocked
	}
	proxyURL, err := s.upstream.selectProxy(target)
	if err != nil {
		return hostRoute{}, errors.New("HTTP_PROXY or HTTPS_PROXY is not a valid URL")
	}
	if proxyURL != nil {
		// External names often resolve only on the upstream proxy, so limit the local lookup.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
	}
	addrs, err := s.upstream.lookupIP(ctx, "ip", host.Name)
	if proxyURL == nil && len(addrs) == 0 {
		return hostRoute{}, errors.Join(errors.New("DNS lookup returned no addresses"), err)
	}
	for _, addr := range addrs {
		if classifyAddress(addr) > allowedZone {
			return hostRoute{}, errHostBlocked
		}
	}
	return hostRoute{formatHostPort(target), addrs, proxyURL}, nil
}

func (s *Server) recordBlockedHost(host Host) BlockedHost {
	blocked := s.policy.newBlockedHost(host)
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.blockedHosts) < maxBlockedHosts && !slices.Contains(s.blockedHosts, blocked) {
		s.blockedHosts = append(s.blockedHosts, blocked)
	}
	return blocked
}

func (s *Server) serveConnect(w http.ResponseWriter, r *http.Request, host Host, route hostRoute) {
	upstreamConn, err := s.upstream.dialRoute(r.Context(), route)
	if err != nil {
		writeUnreachableError(w, host, err)
		return
	}
	clientConn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		upstreamConn.Close()
		return
	}
	pending, _ := buffered.Peek(buffered.Reader.Buffered())
	_, _ = io.WriteString(clientConn, "HTTP/1.1 200 Connection established\r\n\r\n")
	_, _ = upstreamConn.Write(pending)
	spliceConnections(r.Context(), clientConn, upstreamConn)
}

func (s *Server) forwardRequest(w http.ResponseWriter, r *http.Request, host Host, route hostRoute) {
	if r.Method == http.MethodTrace {
		// A TRACE response would echo the upstream proxy's password.
		http.Error(w, "afk: the TRACE method is not allowed", http.StatusMethodNotAllowed)
		return
	}
	transport := s.newTransport(r.URL.Scheme, route)
	transport.DisableKeepAlives = true
	(&httputil.ReverseProxy{
		Rewrite:        func(p *httputil.ProxyRequest) { p.Out.Host, p.Out.URL.RawQuery = "", r.URL.RawQuery },
		Transport:      transport,
		ModifyResponse: func(response *http.Response) error { s.allowRedirectHost(host, route, response); return nil },
		ErrorHandler:   func(w http.ResponseWriter, _ *http.Request, err error) { writeUnreachableError(w, host, err) },
		ErrorLog:       log.New(io.Discard, "", 0),
	}).ServeHTTP(w, r)
}

// allowRedirectHost allows the target of a private mirror's redirect,
// up to the network zone of the mirror itself.
func (s *Server) allowRedirectHost(from Host, route hostRoute, response *http.Response) {
	location, err := response.Location()
	if err != nil || response.StatusCode/100 != 3 || !slices.Contains(s.policy.Mirrors, from) || isPublicRegistry(from) {
		return
	}
	allowedZone := zonePublic
	for _, addr := range route.addrs {
		allowedZone = max(allowedZone, min(classifyAddress(addr), zoneLoopback))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if to, err := ParseHost(location.Host); err == nil && len(s.redirectHosts) < maxRedirectHosts {
		s.redirectHosts[to] = allowedZone
	}
}

func writeUnreachableError(w http.ResponseWriter, host Host, err error) {
	http.Error(w, fmt.Sprintf("afk: %s is allowed but unreachable: %v", host, err), http.StatusBadGateway)
}
