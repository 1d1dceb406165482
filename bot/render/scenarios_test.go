package render

import (
	"time"

	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/issues"
)

const repoURL = "https://github.com/acme/shop"

func getTestTime(minute int) time.Time { return time.Date(2026, 3, 9, 14, minute, 0, 0, time.UTC) }

const failedOutput = "--- FAIL: TestTotal (0.00s)\n    total_test.go:31: Total() = 10.05, want 10.04\nFAIL\nFAIL\tshop/invoice\t0.012s\n"

// newTestView returns a view of one iteration with StatusReady, after applying modify to it.
func newTestView(modify func(*task.Iteration, *task.Attempt)) IterationView {
	it := task.Iteration{
		ID: "k3v9x2ab", Run: task.WorkflowRun{ID: 77, URL: repoURL + "/actions/runs/77"}, StartedAt: getTestTime(0), DetectionNotes: []string{"Go, from go.mod", "husky's pre-commit hook, from .husky/pre-commit"},
		Outcome: &task.Outcome{Status: task.StatusReady, At: getTestTime(12), CostUSD: 1.37, Commit: "9fceb02d0ae598e95dc970b74767f19372d61af8", Pushed: true},
		Attempts: []task.Attempt{{
			StartedAt: getTestTime(1), EndedAt: getTestTime(11),
			AgentReport: task.AgentReport{
				Plan: &task.Plan{
					Goal: "An invoice's total equals the sum of its lines", Approach: "Keep amounts in cents, and round each line once",
					Criteria: []task.UntrustedText{"Three lines of 3.345 add up to 10.05", "Credit notes round as invoices do"},
					Tasks:    []task.UntrustedText{"Add a Cents type", "Use it in Total"}, EpisodeIDs: []string{"7-p0q1r2s3-1"}, At: getTestTime(2),
				},
				Decisions: []task.Decision{{
					Question: "Round half up, or half to even?", Decision: "Half up", Rationale: "The tax code in `vat.go` does.",
					Assumptions: []task.UntrustedText{"Invoices that were already sent are not recomputed."}, Confidence: task.ConfidenceLow, At: getTestTime(4),
				}},
				FinalCall: task.FinalCall{
					Kind: task.FinalCallDone, Title: "Round each invoice line once",
					Summary:  "Totals were summed as floats and rounded at the end, so they could differ from the printed lines by a cent.\n\n- `Cents` now holds every amount.\n- `Total` adds the rounded lines.",
					Evidence: []task.UntrustedText{"`TestTotalMatchesLines`", "`TestCreditNote`, with negative amounts"},
				},
			},
			Remediations: []task.Remediation{{At: getTestTime(7), Failures: []task.UntrustedText{"`go test -count=1 ./...` failed"}, FixSummary: "Credit notes now round away from zero.", Passed: true}},
			Files:        []task.FileChange{{Path: "invoice/cents.go", Added: 34}, {Path: "invoice/total.go", Added: 6, Removed: 11}, {Path: "invoice/total_test.go", Added: 28}},
			Validation: &task.ValidationResult{
				Checks: []task.CheckResult{
					{Name: "go test -count=1 ./...", Status: task.CheckPassed, Duration: 8400 * time.Millisecond},
					{Name: "hook: husky pre-commit", Status: task.CheckPassed, Duration: 71 * time.Second},
				},
				RestoredTestsResult: &task.CheckResult{Name: "go test -count=1 ./...", Status: task.CheckPassed},
				NewTestResult:       task.NewTestsFailOnBase, Reviewed: true, ReviewSummary: "Both criteria are met and tested. Nothing unrelated changed.",
				Findings: []task.Finding{{Severity: task.SeverityMedium, File: "invoice/cents.go", Line: 19, Text: "`FromFloat` does not reject NaN."}},
			},
		}},
	}
	modify(&it, &it.Attempts[0])
	j := task.Journal{Task: "12", Title: "Invoice totals are a cent off", Label: "afk", Branch: "afk/12-invoice-totals-are-a-cent-off", BaseBranch: "main"}
	if j.Iterations = []task.Iteration{it}; it.Outcome.Status.HasPull() {
		j.PullNumber = 15
	}
	return IterationView{Journal: j, RepoURL: repoURL, JournalURL: repoURL + "/blob/0a1b2c3/journal.json"}
}

func leaveReady(*task.Iteration, *task.Attempt) {}

func setDraft(it *task.Iteration, a *task.Attempt) {
	it.Outcome.Status, a.Remediations = task.StatusDraft, nil
	a.Validation.Checks[1].Status, a.Validation.Checks[1].Output = task.CheckFlaky, "lint: connection reset by peer\n"
	a.Validation.RestoredTestsResult.Status, a.Validation.RestoredTestsResult.Output = task.CheckRegressed, failedOutput
	a.Validation.UnverifiedReasons = []string{"The change touches `invoice/total_test.go`. With the base's version, `go test -count=1 ./...` fails on the new code. " +
		"The change may be right, but manual review is required."}
	a.AgentReport.Findings = []task.Finding{{Severity: task.SeverityLow, Text: "The PDF export still uses floats."}}
}

func setPartial(it *task.Iteration, a *task.Attempt) {
	it.Outcome.Status, a.Remediations, a.Validation = task.StatusPartial, nil, &task.ValidationResult{Checks: a.Validation.Checks}
	a.AgentReport.FinalCall.RemainingWork, a.AgentReport.FinalCall.Evidence = "Credit notes still use floats.", a.AgentReport.FinalCall.Evidence[:1]
}

func setTimedOut(it *task.Iteration, a *task.Attempt) {
	it.Outcome.Status, it.Outcome.Reason = task.StatusPartial, "`timeout` (1h) exceeded."
	a.Remediations, a.Validation = nil, &task.ValidationResult{UnverifiedReasons: []string{"`go test -count=1 ./...` did not finish."}}
}

func setQuestion(it *task.Iteration, a *task.Attempt) {
	it.Outcome.Status, a.Remediations, a.Validation, a.AgentReport.Decisions[0].Confidence = task.StatusNeedsHuman, nil, nil, task.ConfidenceHigh
	a.AgentReport.FinalCall = task.FinalCall{
		Kind: task.FinalCallAsk, Question: "214 stored drafts have the old totals. Should a migration rewrite them? It cannot be undone.",
		Options: []task.UntrustedText{"Leave them, and recompute each when it is next opened", "Rewrite them all now"},
	}
}

func setGateRejection(it *task.Iteration, a *task.Attempt) {
	it.Outcome.Status, it.Outcome.Reason = task.StatusNeedsHuman, "The work is unfinished, because the publish gate rejected part of it."
	it.Outcome.RejectedPatch = "--- a/.github/workflows/ci.yml\n+++ b/.github/workflows/ci.yml\n@@ -9 +9 @@\n-      - run: go test\n+      - run: go test ./...\n"
	a.Remediations, a.Validation, a.AgentReport.Decisions = nil, nil, nil
	a.RejectedFiles = []task.FileRejection{{Path: ".github/workflows/ci.yml", Reason: "workflows must be changed manually"}}
	a.BlockedHosts, a.AgentReport.HookDenials = []task.BlockedHost{{Host: "rates.example.com", Option: "allow-hosts: rates.example.com"}}, []task.UntrustedText{"git push: afk pushes for you"}
}

func setFailed(it *task.Iteration, a *task.Attempt) {
	it.Outcome.Status, a.AgentReport.Decisions, a.Remediations[0].Passed = task.StatusFailed, nil, false
	a.FailureReason, a.AgentReport.FinalCall.Critique = "validation did not pass: `go test -count=1 ./...` failed", "The golden invoices expect the old rounding."
	a.Validation = &task.ValidationResult{Checks: []task.CheckResult{{Name: "go test -count=1 ./...", Status: task.CheckRegressed, Output: failedOutput}}}
	it.Attempts = append(it.Attempts, task.Attempt{FailureReason: "the agent gave up", EndedAt: getTestTime(12), AgentReport: task.AgentReport{
		Plan:      &task.Plan{Goal: "Totals match", Criteria: []task.UntrustedText{"They match"}, Approach: "Add a rounding line", Tasks: []task.UntrustedText{"Add it"}, At: getTestTime(11)},
		FinalCall: task.FinalCall{Kind: task.FinalCallGiveUp, Critique: "Two tests demand opposite rounding. Ask which is right."},
	}})
}

func setSetupError(it *task.Iteration, _ *task.Attempt) {
	it.Attempts, it.Outcome = nil, &task.Outcome{
		Status: task.StatusError, At: getTestTime(1), Detail: "bash: go: command not found\n",
		Reason: "setup failed on the unmodified base branch, at `go mod download`. Install the tools it needs in a step before afk, or set the `setup` option.",
	}
}

func setReviewFeedback(it *task.Iteration, a *task.Attempt) {
	it.Feedback = []task.Feedback{{ID: "thread-4", Kind: task.FeedbackReviewThread, Author: issues.Actor{Login: "ada"}, URL: repoURL + "/pull/15#discussion_r4"}}
	a.AgentReport.Replies, a.PlanReused, a.Remediations = map[string]task.UntrustedText{"thread-4": "Renamed it to `Cents`."}, true, nil
}

func setAnsweredOnly(it *task.Iteration, a *task.Attempt) {
	setReviewFeedback(it, a)
	it.Outcome.AnsweredOnly, it.Outcome.Pushed, a.Validation, a.AgentReport.Decisions = true, false, nil, nil
	a.AgentReport.FinalCall.Summary = "An int64 of cents holds far more than any invoice."
}
