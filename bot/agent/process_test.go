package agent

import (
	"context"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/afk/afk/bot/agent/rpc"
	"github.com/afk/afk/bot/task"
)

// These tests use scripts to simulate failures that the real CLIs cannot produce on demand.

const (
	emitInitEvent    = `echo '{"type":"system","subtype":"init","session_id":"s"}'; `
	emitInitAndHook  = emitInitEvent + "afk hook SessionStart; "
	emitSuccessEvent = `echo '{"type":"result","subtype":"success","is_error":false}'; `
)

func newFakeClaudeScenario(t *testing.T, script string) scenario {
	path := filepath.Join(t.TempDir(), "claude")
	writeFile(t, path, "#!/bin/sh\n"+script)
	requireNoError(t, os.Chmod(path, 0o755))
	return scenario{Name: "claude", ExecutablePath: path}
}

func newCommandScenario(text string) scenario { return scenario{Name: "command", Command: text} }

func TestRunTurnKillsAgentHangingAfterResult(t *testing.T) {
	t.Parallel()
	const hang = "trap '' INT; sleep 600"
	for _, s := range []scenario{newFakeClaudeScenario(t, emitInitAndHook+doneCall+"; "+emitSuccessEvent+hang), newCommandScenario(doneCall + "; " + hang)} {
		h := startHarness(t, s)
		h.exitTimeouts = exitTimeouts{time.Millisecond, time.Millisecond}
		if turn := h.requireSuccessfulTurn("Fix it."); turn.Report.FinalCall.Summary != "finished" {
			t.Errorf("%s: final call = %+v; expected done", s.Name, turn.Report.FinalCall)
		}
	}
}

func TestRunTurnReportsInvalidModelKey(t *testing.T) {
	t.Parallel()
	s := newFakeClaudeScenario(t, emitInitAndHook+emitSuccessEvent)
	s.apiKey = "a stray\u200bcharacter"
	h := startHarness(t, s)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second) // expires only if RunTurn hangs
	defer cancel()
	_, err := h.RunTurn(ctx, h.instance, "Fix it.")
	assertContains(t, "the error", fmt.Sprint(err), "could not start the agent", "save the secret again")
}

func TestRunTurnBoundsLargeOutput(t *testing.T) {
	t.Parallel()
	const flood = `yes 'a line of output' | head -c 20000000; echo; head -c 40000000 /dev/zero | tr '\0' x >&2; `
	const hugeResult = `printf '{"type":"result","result":"it broke'; head -c 40000000 /dev/zero | tr '\0' .; echo '","is_error":true}'`
	h := startHarness(t, newFakeClaudeScenario(t, emitInitAndHook+flood+hugeResult))
	turn := h.requireAgentError("it broke")
	if log := h.getLog(); len(log) > 2*maxLogBytes || len(h.progressLines) > maxLogLineCount+1 || len(turn.AgentError) > 3*maxErrorBytes {
		t.Errorf("logged %d lines and %d bytes, with an error of %d bytes; expected each within its limit", len(h.progressLines), len(log), len(turn.AgentError))
	}
	assertContains(t, "the log's last line", h.progressLines[len(h.progressLines)-1], "the rest is not logged")
}

func TestRunTurnKeepsLargeSummary(t *testing.T) {
	t.Parallel()
	h := startHarness(t, newCommandScenario(planCall+`; head -c 300000 /dev/zero | tr '\0' x | afk agent done --summary -`))
	if n := len(h.requireSuccessfulTurn("Fix it.").Report.FinalCall.Summary); n != 300_000 {
		t.Errorf("summary has %d bytes; expected 300000", n)
	}
}

func TestRunTurnIgnoresEchoedMarkers(t *testing.T) {
	t.Parallel()
	h := startHarness(t, newCommandScenario("cat"))
	if turn := h.requireSuccessfulTurn(doneCall + "\n" + `{"ending":{"kind":"done"}}` + "\n<promise>NO MORE TASKS</promise>"); turn.Report.FinalCall.Kind != task.FinalCallNone {
		t.Errorf("final call = %+v; expected none", turn.Report.FinalCall)
	}
}

func TestRunTurnResetsFinalCall(t *testing.T) {
	t.Parallel()
	s := newCommandScenario(`[ -e once ] || { touch once; afk agent done --summary finished; }`)
	s.AcceptedPlan = &task.Plan{Goal: "from the attempt that asked"}
	h := startHarness(t, s)
	if first, second := h.requireSuccessfulTurn("Fix it."), h.requireSuccessfulTurn("Again."); first.Report.FinalCall.Kind != task.FinalCallDone || second.Report.FinalCall.Kind != task.FinalCallNone {
		t.Errorf("final calls = %+v and %+v; expected done and none", first.Report.FinalCall, second.Report.FinalCall)
	}
	if _, err := OpenSession(h.agent, filepath.Dir(h.sharedDir), SessionConfig{Role: rpc.RoleWork}); err == nil {
		t.Error("OpenSession succeeded in another session's directory; expected an error")
	}
}

func TestRunTurnDoesNotRestartCrashedAgent(t *testing.T) {
	t.Parallel()
	h := startHarness(t, newCommandScenario("echo ran >> runs; seq 10000 >&2; echo out of memory >&2; exit 3"))
	assertContains(t, "the agent error", h.requireAgentError("code 3").AgentError, "out of memory")
	if runs := h.runShell("cat runs"); runs != "ran\n" {
		t.Errorf("runs = %q; expected one", runs)
	}
	startHarness(t, newFakeClaudeScenario(t, emitInitAndHook)).requireAgentError("without a result")
}

func TestRunTurnReturnsStartError(t *testing.T) {
	t.Parallel()
	for expected, s := range map[string]scenario{
		"no-such-agent":           newCommandScenario("no-such-agent --yes"),
		"unknown option":          newFakeClaudeScenario(t, "echo unknown option >&2; exit 1"),
		"ran without afk's hooks": newFakeClaudeScenario(t, emitInitEvent+doneCall+"; "+emitSuccessEvent),
	} {
		h := startHarness(t, s)
		if _, err := h.RunTurn(t.Context(), h.instance, "Fix it."); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("RunTurn() = %v; expected an error containing %q", err, expected)
		}
	}
}

func TestRunTurnDeduplicatesBlockedHosts(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(nil)
	defer server.Close()
	h := startHarness(t, newCommandScenario("no_proxy= NO_PROXY= git ls-remote "+server.URL+"; true"))
	if blockedHosts := h.requireSuccessfulTurn("Fix it.").BlockedHosts; len(blockedHosts) != 1 || !strings.Contains(server.URL, blockedHosts[0].Host) {
		t.Errorf("BlockedHosts = %+v; expected the server's host once", blockedHosts)
	}
}

func TestOpenSessionUsesFallbackDirForLongPath(t *testing.T) {
	s, err := OpenSession(Agent{}, filepath.Join(t.TempDir(), strings.Repeat("long", 30)), SessionConfig{Role: rpc.RoleWork})
	requireNoError(t, err)
	requireNoError(t, s.Close())
	if _, err := os.Stat(s.fallbackDir); s.fallbackDir == "" || err == nil {
		t.Errorf("fallbackDir %q was not created, or not removed", s.fallbackDir)
	}
}
