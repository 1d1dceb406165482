package rpc

import (
	"errors"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/afk/afk/bot/task"
)

func TestSocketSenderReturnsResponsesAndErrors(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s")
	listener, err := net.Listen("unix", path)
	if err != nil {
		t.Fatal(err)
	}
	go Serve(t.Context(), listener, func(c Call) (string, error) {
		if c.FinalCall == nil {
			return "", errors.New("refused")
		}
		return string(c.FinalCall.Summary[:2]), nil
	})
	huge := task.UntrustedText(strings.Repeat("<", 2*maxCallBytes))
	options := slices.Repeat([]task.UntrustedText{huge[:maxItemBytes]}, 2*maxCallBytes/maxItemBytes)

	for _, c := range []struct {
		name, path string
		call       Call
		expected   string
	}{
		{"rejected call", path, Call{}, "refused"},
		{"call over the size limit", path, newFinalCall(task.FinalCall{Summary: "ok", Options: options}), "under 2 MiB"},
		{"long text is truncated", path, newFinalCall(task.FinalCall{Summary: huge}), "<<"},
		{"outside a run", "", Call{}, "$AFK_SOCKET is not set"},
		{"after the run", path + "x", Call{}, "not listening"},
	} {
		got, err := NewSocketSender(c.path)(c.call)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.expected) {
			t.Errorf("%s: response = %q; expected it to contain %q", c.name, got, c.expected)
		}
	}
}
