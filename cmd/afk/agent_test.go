package main

import (
	"net"
	"path/filepath"
	"strings"
	"testing"

	"github.com/afk/afk/bot/agent/rpc"
)

func TestAgentCommandSendsCallsToSocket(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "s")
	listener, err := net.Listen("unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	state := rpc.State{Role: rpc.RoleWork}
	go rpc.Serve(t.Context(), listener, func(c rpc.Call) (string, error) { return state.HandleCall(c, rpc.Dependencies{}) })

	for _, c := range []struct {
		args, expected string
		rejected       bool
	}{
		{"agent done --summary s", "needs an accepted plan", true},
		{"agent plan --goal - --criterion c --approach a --task t", "Plan accepted", false},
		{"agent done --summary -v", "Recorded", false},
		{"agent give-up --critique " + strings.Repeat("x", rpc.MaxSummaryBytes), "was truncated", false},
	} {
		var out strings.Builder
		p := processContext{stdin: strings.NewReader("the goal"), stdout: &out, stderr: &out, environ: []string{"AFK_SOCKET=" + socket}}
		if code := executeCommand(t.Context(), p, strings.Fields(c.args)); (code != 0) != c.rejected || !strings.Contains(out.String(), c.expected) {
			t.Errorf("afk %.80s = exit %d, %q; expected %q, rejected=%t", c.args, code, out.String(), c.expected, c.rejected)
		}
		if c.expected != "was truncated" && strings.Contains(out.String(), "was truncated") {
			t.Errorf("afk %s = %q; expected no truncation", c.args, out.String())
		}
	}
}
