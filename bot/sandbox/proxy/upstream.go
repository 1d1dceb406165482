package proxy

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"sync"
	"time"

	"golang.org/x/net/http/httpproxy"
)

const dialTimeout = 30 * time.Second

// An Upstream holds this machine's outbound network configuration:
// the job's HTTP proxy, if any, and additional CA certificates.
type Upstream struct {
	selectProxy    func(*url.URL) (*url.URL, error)
	lookupIP       func(ctx context.Context, network, host string) ([]netip.Addr, error)
	tlsConfig      func() *tls.Config
	modelTransport func() *http.Transport
}

// NewUpstream reads HTTPS_PROXY, NODE_EXTRA_CA_CERTS and related variables through getenv.
func NewUpstream(getenv func(string) string) *Upstream {
	proxies := httpproxy.Config{
		HTTPProxy:  cmp.Or(getenv("HTTP_PROXY"), getenv("http_proxy")),
		HTTPSProxy: cmp.Or(getenv("HTTPS_PROXY"), getenv("https_proxy")),
		NoProxy:    cmp.Or(getenv("NO_PROXY"), getenv("no_proxy")),
	}
	u := &Upstream{selectProxy: proxies.ProxyFunc(), lookupIP: net.DefaultResolver.LookupNetIP}
	u.tlsConfig = sync.OnceValue(func() *tls.Config {
		return newTLSConfig(getenv("SSL_CERT_FILE"), getenv("NODE_EXTRA_CA_CERTS"))
	})
	u.modelTransport = sync.OnceValue(func() *http.Transport {
		return &http.Transport{
			Proxy:               func(r *http.Request) (*url.URL, error) { return u.selectProxy(r.URL) },
			DialContext:         (&net.Dialer{Timeout: dialTimeout}).DialContext,
			TLSClientConfig:     u.tlsConfig().Clone(),
			TLSHandshakeTimeout: dialTimeout,
			IdleConnTimeout:     time.Minute,
			MaxIdleConnsPerHost: 16, // the model handler's concurrency limit
			DisableCompression:  true,
		}
	})
	return u
}

// RoundTrip sends a model request. No Policy applies, because the agent does not choose its URL.
func (u *Upstream) RoundTrip(r *http.Request) (*http.Response, error) {
	return u.modelTransport().RoundTrip(r)
}

func newTLSConfig(caFiles ...string) *tls.Config {
	if cmp.Or(caFiles...) == "" {
		return &tls.Config{}
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	for _, file := range caFiles {
		if pem, err := os.ReadFile(file); err == nil {
			roots.AppendCertsFromPEM(pem)
		}
	}
	return &tls.Config{RootCAs: roots}
}

// A hostRoute is a destination that the policy allows.
type hostRoute struct {
	target   string       // host:port
	addrs    []netip.Addr // already checked against the policy
	proxyURL *url.URL     // the upstream proxy; nil for a direct connection
}

func (u *Upstream) dialRoute(ctx context.Context, r hostRoute) (conn net.Conn, err error) {
	if r.proxyURL != nil {
		return u.openTunnel(ctx, r.proxyURL, r.target)
	}
	_, port, _ := net.SplitHostPort(r.target)
	dialer := net.Dialer{Timeout: max(dialTimeout/time.Duration(len(r.addrs)), 2*time.Second)}
	for _, addr := range r.addrs {
		if conn, err = dialer.DialContext(ctx, "tcp", net.JoinHostPort(addr.Unmap().String(), port)); err == nil {
			break
		}
	}
	return conn, err
}

// openTunnel connects to target through the upstream proxy with CONNECT.
func (u *Upstream) openTunnel(ctx context.Context, proxyURL *url.URL, target string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", formatHostPort(proxyURL))
	if err != nil {
		return nil, err
	}
	raw := conn
	defer context.AfterFunc(ctx, func() { raw.Close() })()
	if proxyURL.Scheme == "https" {
		config := u.tlsConfig().Clone()
		config.ServerName = proxyURL.Hostname()
		conn = tls.Client(conn, config)
	}
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: target}, Host: target, Header: http.Header{}}
	if proxyURL.User != nil {
		password, _ := proxyURL.User.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(proxyURL.User.Username()+":"+password)))
	}
	reader := bufio.NewReader(conn)
	if err := sendConnectRequest(conn, reader, request); err != nil {
		conn.Close()
		return nil, err
	}
	return bufferedConn{conn, reader}, nil
}

func sendConnectRequest(conn net.Conn, reader *bufio.Reader, request *http.Request) error {
	if err := request.Write(conn); err != nil {
		return err
	}
	response, err := http.ReadResponse(reader, request) //nolint:bodyclose // The body is the tunnel.
	if err == nil && response.StatusCode != http.StatusOK {
		return fmt.Errorf("the upstream proxy returned status %d", response.StatusCode)
	}
	return err
}

func formatHostPort(u *url.URL) string {
	port := "80"
	if u.Scheme == "https" {
		port = "443"
	}
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port))
}
