package agent

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/afk/afk/bot/agent/rpc"
	"github.com/afk/afk/bot/model/modeltest"
	"github.com/afk/afk/bot/task"
)

// Every agent must pass the tests in this file.
const (
	allAgents = "claude codex command"
	cliAgents = "claude codex"
)

func TestRunTurnRecordsCallsAndResumesConversation(t *testing.T) {
	runForEachAgent(t, allAgents, func(t *testing.T, c Config) {
		steps := newShellSteps(
			"afk agent done --summary early",
			"afk agent plan --goal g --criterion c --approach again --task t",
			planCall+"; afk agent recall rounding; echo role=$AFK_ROLE; cat $AFK_PROMPT_FILE; env",
			"echo fixed > file; afk agent decide --question q --decision '-d, e' --rationale r --confidence High; afk agent done --summary first")
		steps = append(steps, modeltest.TextStep("First turn\nover."),
			modeltest.ShellStep("cat $AFK_PROMPT_FILE; afk agent reply r1 Renamed.; afk agent ask --option a 'Which?'"))
		h := startHarness(t, scenario{Config: c, steps: steps,
			FeedbackIDs:    []string{"r1"},
			SearchEpisodes: func(query string) string { return "notes on " + query },
			CheckPlan: func(p task.Plan) error {
				if p.Approach == "again" {
					return errors.New("that failed before")
				}
				return nil
			}})
		expected := task.AgentReport{
			Plan:      &task.Plan{Goal: "g", Criteria: []task.UntrustedText{"c"}, Approach: "a", Tasks: []task.UntrustedText{"t"}},
			Decisions: []task.Decision{{Question: "q", Decision: "-d, e", Rationale: "r", Confidence: task.ConfidenceHigh}},
			FinalCall: task.FinalCall{Kind: task.FinalCallDone, Summary: "first"},
		}
		turn := h.requireSuccessfulTurn("Fix the bug.")
		assertReportEqual(t, expected, turn.Report)
		assertContains(t, "done without a plan", h.getRequest(1).LastToolResult, "needs an accepted plan")
		assertContains(t, "the refused plan", h.getRequest(2).LastToolResult, "that failed before")
		assertContains(t, "the tool result", h.getRequest(3).LastToolResult, "Plan accepted", "notes on rounding", "role=work", "Fix the bug.")
		assertNotContains(t, "the tool result", h.getRequest(3).LastToolResult, realKey)
		assertContains(t, "the checkout", h.runShell("cat file"), "fixed")
		assertContains(t, "the log", h.getLog(), "$ ", "afk agent done --summary early", "First turn", "over.")
		assertNotContains(t, "the log", h.getLog(), `{"`, "WARNING", "Reading prompt")

		expected.Replies = map[string]task.UntrustedText{"r1": "Renamed."}
		expected.FinalCall = task.FinalCall{Kind: task.FinalCallAsk, Question: "Which?", Options: []task.UntrustedText{"a"}}
		assertReportEqual(t, expected, h.requireSuccessfulTurn("The tests fail.").Report)
		resumed := h.getRequest(5)
		if strings.Count(resumed.Prompt, "Fix the bug.") != 1 || strings.Count(resumed.Prompt, "The tests fail.") != 1 {
			t.Errorf("second turn's prompt = %q; expected each text once", resumed.Prompt)
		}
		if expectedTurn := map[string]int{"claude": 5, "codex": 5}[c.Name]; resumed.TurnIndex != expectedTurn {
			t.Errorf("second turn has %d earlier responses; expected %d", resumed.TurnIndex, expectedTurn)
		}
		assertContains(t, "the prompt file", h.getRequest(6).LastToolResult, "Fix the bug.\n\nThe tests fail.")
	})
}

func assertReportEqual(t *testing.T, expected, got task.AgentReport) {
	t.Helper()
	if diff := cmp.Diff(expected, got, cmpopts.IgnoreFields(task.Plan{}, "At"), cmpopts.IgnoreFields(task.Decision{}, "At")); diff != "" {
		t.Error(diff)
	}
}

func TestRunTurnReviewsWithoutSandbox(t *testing.T) {
	runForEachAgent(t, allAgents, func(t *testing.T, c Config) {
		c.Model = "chosen-model"
		h := startHarness(t, scenario{Config: c, sandboxOff: true, Role: rpc.RoleReview, script: modeltest.NewRoleScript("Review", nil, newShellSteps(
			planCall+"; echo role=$AFK_ROLE | tee file",
			"afk agent finding --severity high --file a.go --line 3 '--force is ignored' && afk agent done --summary seen"))})
		assertReportEqual(t, task.AgentReport{
			Findings:  []task.Finding{{Severity: task.SeverityHigh, File: "a.go", Line: 3, Text: "--force is ignored"}},
			FinalCall: task.FinalCall{Kind: task.FinalCallDone, Summary: "seen"},
		}, h.requireSuccessfulTurn("Review it.").Report)
		assertContains(t, "a reviewer's plan", h.getRequest(1).LastToolResult, "makes no plan", "role=review")
		assertContains(t, "the requested model", h.getRequest(0).Model, "chosen-model")
	})
}

func TestRunTurnBlocksStopWithoutFinalCall(t *testing.T) {
	runForEachAgent(t, allAgents, func(t *testing.T, c Config) {
		h := startHarness(t, scenario{Config: c, steps: []modeltest.Step{
			modeltest.ShellStep("nohup sleep 600 >/dev/null 2>&1 &"), modeltest.TextStep("I will return when the tests end."),
			modeltest.ShellStep("true"), // a tool call resets Claude Code's own count of blocked stops
		}})
		if turn := h.requireSuccessfulTurn("Fix it."); turn.Report.FinalCall.Kind != task.FinalCallNone {
			t.Errorf("final call = %+v; expected none", turn.Report.FinalCall)
		}
		if n := strings.Count(h.getRequest(-1).Prompt, "You stopped without"); n != 3 || len(h.model.Requests()) != 6 {
			t.Errorf("blocked %d stops in %d requests; expected 3 in 6", n, len(h.model.Requests()))
		}
		if c.Name != "command" {
			assertNotContains(t, "the log of an agent with a Stop hook", h.getLog(), "prompting it again")
		}
	})
}

func TestRunTurnFailsFastOnInvalidKey(t *testing.T) {
	runForEachAgent(t, allAgents, func(t *testing.T, c Config) {
		h := startHarness(t, scenario{Config: c, apiKey: "wrong"})
		h.requireAgentError("key")
		if n := len(h.model.Requests()); n > 3 || h.config.Model.Meter.ProviderError() == nil {
			t.Errorf("%d requests, provider error %v; expected at most 3 and an error", n, h.config.Model.Meter.ProviderError())
		}
	})
}

func TestRunTurnAllowsStopWhenBudgetExhausted(t *testing.T) {
	runForEachAgent(t, allAgents, func(t *testing.T, c Config) {
		h := startHarness(t, scenario{Config: c, budgetUSD: 1, steps: []modeltest.Step{{Text: "Costly.", Usage: modeltest.Usage{Input: 10, Output: 1e6}}}})
		if turn := h.requireSuccessfulTurn("Fix it."); turn.Report.FinalCall.Kind != task.FinalCallNone || len(h.model.Requests()) != 1 {
			t.Errorf("%d requests, final call %+v; expected 1 and none", len(h.model.Requests()), turn.Report.FinalCall)
		}
	})
}

func TestRunTurnKeepsReportOnCancel(t *testing.T) {
	runForEachAgent(t, allAgents, func(t *testing.T, c Config) {
		ctx, cancel := context.WithCancelCause(t.Context())
		cause := errors.New("timeout exceeded")
		h := startHarness(t, scenario{
			Config: c, steps: newShellSteps("trap '' INT TERM; " + planCall + "; afk agent recall now; sleep 600"),
			SearchEpisodes: func(string) string { cancel(cause); return "" },
		})
		if turn, err := h.RunTurn(ctx, h.instance, "Fix it."); !errors.Is(err, cause) || turn.Report.Plan == nil || turn.AgentError != "" {
			t.Errorf("RunTurn() = %+v, %v; expected the plan and the cancellation cause", turn, err)
		}
	})
}

// The prompt exceeds the kernel's limit for one argument or environment variable.
func TestRunTurnDeliversLargePromptVerbatim(t *testing.T) {
	runForEachAgent(t, allAgents, func(t *testing.T, c Config) {
		h := startHarness(t, scenario{Config: c, steps: newShellSteps(doneCall)})
		prompt := "/context " + strings.Repeat("word ", 40_000) + "@note the end"
		h.runShell("echo INLINED > note")
		h.requireSuccessfulTurn(prompt)
		assertContains(t, "the prompt", h.getRequest(0).Prompt, prompt)
		assertNotContains(t, "the request", h.getRequest(0).Body, "INLINED")
	})
}

func TestRunTurnReportsHookDenials(t *testing.T) {
	runForEachAgent(t, cliAgents, func(t *testing.T, c Config) {
		h := startHarness(t, scenario{Config: c, files: map[string]string{".env": "TOKEN=hidden"},
			steps: newShellSteps("touch ran; git push origin HEAD:main", "cat .env", doneCall)})
		denials := h.requireSuccessfulTurn("Fix it.").Report.HookDenials
		if len(denials) != 2 {
			t.Fatalf("denials = %q; expected 2", denials)
		}
		_, reason, _ := strings.Cut(string(denials[0]), "HEAD:main: ")
		assertContains(t, "the tool result", h.getRequest(1).LastToolResult, reason)
		assertContains(t, "the denials", string(denials[0]+denials[1]), "git push origin HEAD:main: ", "cat .env: ")
		assertNotContains(t, "the conversation", h.getRequest(-1).Body, "TOKEN=hidden")
		assertNotContains(t, "the checkout", h.runShell("ls"), "ran")
	})
}
