package proxy

import (
	"bufio"
	"context"
	"io"
	"net"
	"strconv"
)

// ForwardPort forwards every connection accepted by l to localhost:port until
// l is closed. The connections close when ctx is done.
func ForwardPort(ctx context.Context, l net.Listener, port int) {
	for {
		clientConn, err := l.Accept()
		if err != nil {
			return
		}
		go func() {
			upstreamConn, err := new(net.Dialer).DialContext(ctx, "tcp", "localhost:"+strconv.Itoa(port))
			if err != nil {
				clientConn.Close()
				return
			}
			spliceConnections(ctx, clientConn, upstreamConn)
		}()
	}
}

// spliceConnections copies in both directions until both reach EOF, then closes a and b.
func spliceConnections(ctx context.Context, a, b net.Conn) {
	closeBoth := func() { a.Close(); b.Close() }
	defer closeBoth()
	defer context.AfterFunc(ctx, closeBoth)()
	copyStream := func(to, from net.Conn) {
		if _, err := io.Copy(to, from); err != nil || closeWrite(to) != nil {
			closeBoth()
		}
	}
	done := make(chan struct{})
	go func() { copyStream(a, b); close(done) }()
	copyStream(b, a)
	<-done
}

func closeWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return conn.Close()
}

// A bufferedConn reads through a bufio.Reader that may already hold data from the connection.
type bufferedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c bufferedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }
func (c bufferedConn) CloseWrite() error          { return closeWrite(c.Conn) }
