package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
)

// A testProxy is a Server that resolves every name to 127.0.0.1, except names under .unknown.
type testProxy struct {
	*Server
	url         *url.URL
	lookupCount atomic.Int32
}

func newTestProxy(t *testing.T, policy Policy, env map[string]string) *testProxy {
	upstream := NewUpstream(func(name string) string { return env[name] })
	p := &testProxy{Server: NewServer(policy, upstream)}
	upstream.lookupIP = func(_ context.Context, _, host string) ([]netip.Addr, error) {
		p.lookupCount.Add(1)
		if strings.HasSuffix(host, ".unknown") {
			return nil, errors.New("no such host")
		}
		return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
	}
	p.url, _ = url.Parse(startServer(t, p.ServeHTTP).URL)
	return p
}

func (p *testProxy) fetchBody(target string) string {
	client := &http.Client{Transport: &http.Transport{
		Proxy: http.ProxyURL(p.url), DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
	}}
	response, err := client.Get(target)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

func startServer(t testing.TB, h http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server
}

func handleHello(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }

// urlWithHost returns the server's URL with name as its host.
func urlWithHost(name string, server *httptest.Server) string {
	return strings.Replace(server.URL, "127.0.0.1", name, 1)
}

func TestServerForwardsOnlyToAllowedHosts(t *testing.T) {
	secure := httptest.NewTLSServer(http.HandlerFunc(handleHello))
	defer secure.Close()
	for _, server := range []*httptest.Server{startServer(t, handleHello), secure} {
		p := newTestProxy(t, Policy{AllowedHosts: mustParseHosts(t, urlWithHost("GOOD.test", server))}, nil)
		if got := p.fetchBody(urlWithHost("good.test", server)); got != "hello" || p.lookupCount.Load() != 1 {
			t.Errorf("GET allowed host = %q after %d lookups; expected hello after 1", got, p.lookupCount.Load())
		}
		if got := p.fetchBody(urlWithHost("bad.test", server)); got == "hello" || p.lookupCount.Load() != 1 {
			t.Errorf("GET blocked host = %q after %d lookups; expected an error and still 1 lookup", got, p.lookupCount.Load())
		}
		bad := mustParseHosts(t, urlWithHost("bad.test", server))[0].String()
		if expected := []BlockedHost{{bad, "allow-hosts: " + bad}}; !slices.Equal(p.BlockedHosts(), expected) {
			t.Errorf("BlockedHosts() = %v; expected %v", p.BlockedHosts(), expected)
		}
	}
}

func TestServerBlocksLoopbackUnlessExplicitlyAllowed(t *testing.T) {
	server := startServer(t, handleHello)
	for _, policy := range []Policy{{AllowInternet: true}, {AllowedHosts: mustParseHosts(t, urlWithHost("*.test", server))}} {
		p := newTestProxy(t, policy, nil)
		for _, target := range []string{urlWithHost("rebound.test", server), server.URL} {
			if got := p.fetchBody(target); !strings.Contains(got, "sandbox blocked host") {
				t.Errorf("with policy %+v, GET %s = %q; expected it to be blocked", policy, target, got)
			}
		}
	}
}

func TestBlockedHostsNameOptionAndAreCapped(t *testing.T) {
	p := newTestProxy(t, Policy{Mirrors: mustParseHosts(t, "mirror.unknown")}, nil)
	for i := range 2 * maxBlockedHosts {
		p.fetchBody("http://mirror.unknown")
		p.fetchBody(fmt.Sprintf("http://h%d.unknown", i))
	}
	if got := p.BlockedHosts(); len(got) != maxBlockedHosts || got[0] != (BlockedHost{"mirror.unknown", "allow-hosts: registries"}) || got[2].Host != "h1.unknown" {
		t.Errorf("BlockedHosts() = %v; expected %d distinct hosts, mirror.unknown first", got, maxBlockedHosts)
	}
}

func TestServerAllowsRedirectsOnlyFromMirrors(t *testing.T) {
	download := urlWithHost("downloads.test", startServer(t, handleHello))
	redirecting := startServer(t, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, download, http.StatusFound) })
	mirror, other := urlWithHost("mirror.test", redirecting), urlWithHost("other.test", redirecting)
	p := newTestProxy(t, Policy{AllowRegistries: true, Mirrors: mustParseHosts(t, mirror), AllowedHosts: mustParseHosts(t, other)}, nil)
	if got := p.fetchBody(other); got == "hello" {
		t.Error("the redirect target of a non-mirror host was allowed; expected it to be blocked")
	}
	if got := p.fetchBody(mirror); got != "hello" {
		t.Errorf("GET through a mirror's redirect = %q; expected hello", got)
	}
}

func TestServerIgnoresHostHeader(t *testing.T) {
	target := urlWithHost("good.test", startServer(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "site ", r.Host) }))
	p := newTestProxy(t, Policy{AllowedHosts: mustParseHosts(t, target)}, nil)
	got := sendRawRequest(t, p.url.Host, "GET "+target+"/ HTTP/1.1\r\nHost: bad.test\r\nConnection: close\r\n\r\n", false)
	if !strings.Contains(got, "site good.test") {
		t.Errorf("response = %q; expected it from good.test", got)
	}
}

func sendRawRequest(t *testing.T, addr, request string, halfClose bool) string {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprint(conn, request)
	if halfClose {
		_ = closeWrite(conn)
	}
	got, _ := io.ReadAll(conn)
	return string(got)
}

func TestForwardPortPropagatesHalfClose(t *testing.T) {
	service, listener := listenOnLoopback(t), listenOnLoopback(t)
	go func() {
		if conn, err := service.Accept(); err == nil {
			request, _ := io.ReadAll(conn)
			fmt.Fprintf(conn, "%s!", request)
			conn.Close()
		}
	}()
	go ForwardPort(t.Context(), listener, service.Addr().(*net.TCPAddr).Port)
	if got := sendRawRequest(t, listener.Addr().String(), "ping", true); got != "ping!" {
		t.Errorf("response = %q; expected ping!", got)
	}
}

func listenOnLoopback(t *testing.T) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

func TestServerUsesUpstreamProxy(t *testing.T) {
	secure := httptest.NewTLSServer(http.HandlerFunc(handleHello))
	defer secure.Close()
	plainURL, secureURL := urlWithHost("a.unknown", startServer(t, handleHello)), urlWithHost("a.unknown", secure)
	// A second Server acts as the upstream proxy; only it can resolve the name.
	upstreamProxy := newTestProxy(t, Policy{AllowedHosts: mustParseHosts(t, plainURL, secureURL)}, nil)
	upstreamProxy.upstream.lookupIP = func(context.Context, string, string) ([]netip.Addr, error) {
		return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
	}
	authProxy := startServer(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != "Basic dTpw" {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		upstreamProxy.ServeHTTP(w, r)
	})
	proxyURL := urlWithHost("u:p@127.0.0.1", authProxy)
	p := newTestProxy(t, Policy{AllowInternet: true}, map[string]string{"http_proxy": proxyURL, "HTTPS_PROXY": proxyURL})
	for _, target := range []string{plainURL, secureURL} {
		if got := p.fetchBody(target); got != "hello" {
			t.Errorf("GET %s = %q; expected hello", target, got)
		}
	}
	if got := p.fetchBody(urlWithHost("rebound.test", authProxy)); !strings.Contains(got, "sandbox blocked host") || len(upstreamProxy.BlockedHosts()) > 0 {
		t.Errorf("GET a name that resolves to loopback = %q; expected it to be blocked locally", got)
	}
	if got := sendRawRequest(t, p.url.Host, "TRACE "+plainURL+" HTTP/1.0\r\n\r\n", false); !strings.Contains(got, " 405 ") {
		t.Errorf("TRACE = %q; expected status 405", got)
	}
}
