package sandbox

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"sync"

	"github.com/afk/afk/bot/sandbox/proxy"
)

const (
	maxBridgedPorts = 100
	maxConnections  = 256 // concurrent connections per port; further ones block
)

type commandNetwork struct {
	proxyServer  *proxy.Server
	modelHandler http.Handler // nil without a Model
	bridgedPorts []int

	ctx          context.Context
	cancel       context.CancelFunc
	closers      []io.Closer
	modelCallsMu sync.RWMutex // read-locked during each model request
}

func (s *Sandbox) newCommandNetwork(c Command, mirrors mirrorConfig) *commandNetwork {
	n := &commandNetwork{}
	if c.Model != nil {
		n.modelHandler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			n.modelCallsMu.RLock()
			defer n.modelCallsMu.RUnlock()
			c.Model.ServeHTTP(w, r)
		})
	}
	var policy proxy.Policy
	if c.Network != NetworkOffline {
		policy = s.policy
		policy.AllowInternet, policy.Mirrors, policy.Aliases = c.Network == NetworkInternet, mirrors.hosts, mirrors.aliases
		n.bridgedPorts = listBridgedPorts(s.cfg.AllowPorts, policy)
	}
	n.proxyServer = proxy.NewServer(policy, s.upstream)
	n.ctx, n.cancel = context.WithCancel(context.Background())
	return n
}

// listBridgedPorts returns allowed plus the ports of allowed loopback hosts, for which clients bypass the proxy.
func listBridgedPorts(allowed []int, policy proxy.Policy) []int {
	ports, hosts := slices.Clone(allowed), policy.AllowedHosts
	if policy.AllowRegistries || policy.AllowInternet {
		hosts = slices.Concat(hosts, policy.Mirrors)
	}
	for _, host := range hosts {
		if host.IsLoopback() && isBridgeablePort(host.Port) {
			ports = append(ports, host.Port)
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

// isBridgeablePort reports whether the unprivileged init process can listen on port.
func isBridgeablePort(port int) bool {
	return port >= 1024 && port <= 65535 && port != proxyPort && port != modelPort
}

func (n *commandNetwork) listPorts() []int {
	ports := append([]int{proxyPort}, n.bridgedPorts...)
	if n.modelHandler != nil {
		ports = append(ports, modelPort)
	}
	return ports
}

func (n *commandNetwork) serveListener(l net.Listener) {
	port := l.Addr().(*net.TCPAddr).Port
	l = newLimitedListener(l)
	switch port {
	case proxyPort:
		n.closers = append(n.closers, serveHTTP(n.ctx, l, n.proxyServer))
	case modelPort:
		n.closers = append(n.closers, serveHTTP(n.ctx, l, n.modelHandler))
	default:
		go proxy.ForwardPort(n.ctx, l, port)
	}
	n.closers = append(n.closers, l)
}

func serveHTTP(ctx context.Context, l net.Listener, h http.Handler) *http.Server {
	server := &http.Server{
		Handler:        h,
		BaseContext:    func(net.Listener) context.Context { return ctx },
		MaxHeaderBytes: 32 << 10,
		ErrorLog:       log.New(io.Discard, "", 0),
	}
	go server.Serve(l) //nolint:errcheck // Serve returns when the server is closed.
	return server
}

// closeConnections closes all connections, and waits until interrupted model requests are metered.
func (n *commandNetwork) closeConnections() {
	n.cancel()
	for _, c := range n.closers {
		c.Close()
	}
	n.modelCallsMu.Lock()
	defer n.modelCallsMu.Unlock()
}

// limitedListener is like netutil.LimitListener, but its connections support half-close, which tunnels need.
type limitedListener struct {
	net.Listener
	semaphore chan struct{}
	closed    chan struct{}
	once      sync.Once
}

func newLimitedListener(l net.Listener) net.Listener {
	return &limitedListener{Listener: l, semaphore: make(chan struct{}, maxConnections), closed: make(chan struct{})}
}

func (l *limitedListener) Accept() (net.Conn, error) {
	select {
	case l.semaphore <- struct{}{}:
	case <-l.closed:
		return nil, net.ErrClosed
	}
	conn, err := l.Listener.Accept()
	if err != nil {
		<-l.semaphore
		return nil, err
	}
	return limitedConn{conn.(*net.TCPConn), sync.OnceFunc(func() { <-l.semaphore })}, nil
}

func (l *limitedListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return l.Listener.Close()
}

type limitedConn struct {
	*net.TCPConn
	release func()
}

func (c limitedConn) Close() error {
	c.release()
	return c.TCPConn.Close()
}
