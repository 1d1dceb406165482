package rpc

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"time"
)

// The environment variables that give `afk agent` and `afk hook` the socket and checkout paths.
const (
	SocketVariable   = "AFK_SOCKET"
	CheckoutVariable = "AFK_CHECKOUT"
)

const (
	// Calls are served one at a time to bound memory, so a stalled client must time out quickly.
	serverTimeout = 5 * time.Second
	clientTimeout = time.Minute
)

type response struct {
	Text  string `json:"text,omitempty"`
	Error string `json:"refusal,omitempty"`
}

// Serve handles one call per connection until ctx is done, then closes l.
func Serve(ctx context.Context, l net.Listener, handle Sender) {
	defer context.AfterFunc(ctx, func() { l.Close() })()
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		serveConnection(ctx, conn, handle)
	}
}

func serveConnection(ctx context.Context, conn net.Conn, handle Sender) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	var call Call
	var resp response
	_ = conn.SetReadDeadline(time.Now().Add(serverTimeout))
	if err := json.NewDecoder(io.LimitReader(conn, maxCallBytes)).Decode(&call); err != nil {
		resp.Error = fmt.Sprintf("afk could not read the call; it must be under %d MiB, so shorten its text", maxCallBytes>>20)
	} else if resp.Text, err = handle(call); err != nil {
		resp.Error = err.Error()
	}
	_ = conn.SetWriteDeadline(time.Now().Add(serverTimeout))
	_ = json.NewEncoder(conn).Encode(resp) // fails only if the client disconnected
}

// NewSocketSender returns a Sender for the Unix socket at path.
func NewSocketSender(path string) Sender {
	return func(call Call) (string, error) {
		if path == "" {
			return "", fmt.Errorf("$%s is not set; this command is for an agent that `afk run` started", SocketVariable)
		}
		conn, err := net.Dial("unix", path)
		if err != nil {
			return "", fmt.Errorf("afk is not listening, so its run has ended; stop now: %w", err)
		}
		defer conn.Close()
		_ = conn.SetDeadline(time.Now().Add(clientTimeout))

		call.Normalize() // so that long text is truncated instead of rejected
		encoder := json.NewEncoder(conn)
		encoder.SetEscapeHTML(false)
		sendErr := encoder.Encode(call) // the server may have rejected a partial call and sent the reason
		var resp response
		if err := json.NewDecoder(conn).Decode(&resp); err != nil {
			return "", fmt.Errorf("afk did not respond; retry the call: %w", errors.Join(sendErr, err))
		}
		if resp.Error != "" {
			return "", errors.New(resp.Error)
		}
		return resp.Text, nil
	}
}
