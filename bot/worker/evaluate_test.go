package worker

import (
	"testing"

	"github.com/afk/afk/bot/agent"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/workspace"
	"github.com/afk/afk/internal/bottest"
	"github.com/afk/afk/issues"
)

var (
	doneReport    = task.AgentReport{Plan: &task.Plan{}, FinalCall: task.FinalCall{Kind: task.FinalCallDone}}
	partialReport = task.AgentReport{Plan: &task.Plan{}, FinalCall: task.FinalCall{Kind: task.FinalCallDone, RemainingWork: "The rest."}}
	passedChecks  = &task.ValidationResult{Checks: []task.CheckResult{{Name: "test", Status: task.CheckPassed}}}
	failedChecks  = &task.ValidationResult{Checks: []task.CheckResult{{Name: "test", Status: task.CheckRegressed}}}
)

func TestClassifyTurn(t *testing.T) {
	const needsValidation, taskError = task.Status("needs validation"), task.Status("task error")
	rejections := []task.FileRejection{{Path: ".env", Reason: "it has a secret"}}
	readyPull := &task.Outcome{Status: task.StatusReady, Pushed: true}
	for name, c := range map[string]struct {
		attempt            task.Attempt
		previousOutcome    *task.Outcome
		failedAttempts     []task.Attempt
		previousRejections []task.FileRejection
		baseMerged         bool
		expected           task.Status
		feedbackCount      int
		answeredOnly       bool
	}{
		"question":                    {attempt: task.Attempt{Tree: "new", AgentReport: task.AgentReport{FinalCall: task.FinalCall{Kind: task.FinalCallAsk}}}, expected: task.StatusNeedsHuman},
		"give-up":                     {attempt: task.Attempt{Tree: "new", AgentReport: task.AgentReport{FinalCall: task.FinalCall{Kind: task.FinalCallGiveUp}}}, expected: task.StatusFailed},
		"crash before a plan":         {attempt: task.Attempt{Tree: "start", CrashOutput: "panic"}, expected: taskError},
		"crash with a reused plan":    {attempt: task.Attempt{Tree: "start", CrashOutput: "panic", AgentReport: doneReport, PlanReused: true}, expected: taskError},
		"crash after a new plan":      {attempt: task.Attempt{Tree: "start", CrashOutput: "panic", AgentReport: doneReport}, expected: task.StatusFailed},
		"crash in the second attempt": {attempt: task.Attempt{Tree: "start", CrashOutput: "panic"}, failedAttempts: []task.Attempt{{FailureReason: "x"}}, expected: task.StatusFailed},
		"crash after a change":        {attempt: task.Attempt{Tree: "new", CrashOutput: "panic"}, expected: needsValidation},
		"new rejection":               {attempt: task.Attempt{Tree: "new", AgentReport: doneReport, RejectedFiles: rejections}, expected: task.StatusNeedsHuman, feedbackCount: 1},
		"repeated rejection":          {attempt: task.Attempt{Tree: "new", AgentReport: doneReport, RejectedFiles: rejections}, previousRejections: rejections, expected: task.StatusNeedsHuman},
		"rejection without done":      {attempt: task.Attempt{Tree: "new", RejectedFiles: rejections}, expected: task.StatusNeedsHuman},
		"no change, no final call":    {attempt: task.Attempt{Tree: "start"}, expected: task.StatusFailed},
		"no change, remaining work":   {attempt: task.Attempt{Tree: "start", AgentReport: partialReport}, expected: task.StatusNeedsHuman},
		"no progress on partial work": {attempt: task.Attempt{Tree: "start"}, previousOutcome: &task.Outcome{Status: task.StatusPartial}, expected: task.StatusNeedsHuman},
		"reply only":                  {attempt: task.Attempt{Tree: "start", AgentReport: doneReport}, previousOutcome: readyPull, expected: task.StatusReady, answeredOnly: true},
		"unpushed merge of the base":  {attempt: task.Attempt{Tree: "start", AgentReport: doneReport}, previousOutcome: readyPull, baseMerged: true, expected: needsValidation},
		"done, equal to the base":     {attempt: task.Attempt{Tree: "base", AgentReport: doneReport}, expected: task.StatusNeedsHuman},
		"reverted to the base":        {attempt: task.Attempt{Tree: "base"}, expected: task.StatusNeedsHuman},
		"repeated failed tree": {
			attempt: task.Attempt{Tree: "new", AgentReport: doneReport}, expected: task.StatusFailed,
			failedAttempts: []task.Attempt{{Tree: "new", Validation: failedChecks, FailureReason: "x"}},
		},
		"repeated tree that was never validated": {attempt: task.Attempt{Tree: "new", AgentReport: doneReport}, failedAttempts: []task.Attempt{{Tree: "new", FailureReason: "x"}}, expected: needsValidation},
	} {
		t.Run(name, func(t *testing.T) {
			turn := TurnContext{Start: workspace.StartPoint{Tree: "start", MergeBaseTree: "base", Head: "tip", BranchTip: "tip"}, PreviousRejections: c.previousRejections}
			if c.baseMerged {
				turn.Start.Head = "merge"
			}
			j := &turn.Snapshot.Journal
			if c.previousOutcome != nil {
				j.Iterations, turn.Snapshot.Pull = []task.Iteration{{Outcome: c.previousOutcome}}, &issues.Pull{State: issues.PullOpen}
			}
			j.Iterations = append(j.Iterations, task.Iteration{Attempts: c.failedAttempts})

			evaluation, err := ClassifyTurn(c.attempt, turn)

			if task.IsTaskError(err) {
				evaluation = newEvaluation(taskError, "")
			} else if bottest.RequireNoError(t, err); evaluation == nil {
				evaluation = newEvaluation(needsValidation, "")
			}
			bottest.AssertEqual(t, "status", evaluation.Outcome.Status, c.expected)
			bottest.AssertEqual(t, "feedback count", len(evaluation.Feedback), c.feedbackCount)
			bottest.AssertEqual(t, "AnsweredOnly", evaluation.Outcome.AnsweredOnly, c.answeredOnly)
			bottest.AssertEqual(t, "has a FailureReason", evaluation.FailureReason != "", c.expected == task.StatusFailed)
		})
	}
}

func TestEvaluateTurn(t *testing.T) {
	blockingFinding := &task.ValidationResult{Checks: passedChecks.Checks, Findings: []task.Finding{{Severity: task.SeverityHigh, Text: "It leaks."}}}
	for name, c := range map[string]struct {
		attempt  task.Attempt
		expected task.Status
	}{
		"verified":                          {task.Attempt{AgentReport: doneReport, Validation: passedChecks}, task.StatusReady},
		"no checks":                         {task.Attempt{AgentReport: doneReport, Validation: &task.ValidationResult{}}, task.StatusDraft},
		"remaining work":                    {task.Attempt{AgentReport: partialReport, Validation: passedChecks}, task.StatusPartial},
		"crash after done":                  {task.Attempt{AgentReport: doneReport, CrashOutput: "panic", Validation: passedChecks}, task.StatusPartial},
		"no final call and a failing check": {task.Attempt{Validation: failedChecks}, task.StatusPartial},
		"failing check":                     {task.Attempt{AgentReport: doneReport, Validation: failedChecks}, task.StatusFailed},
		"remaining work and failing check":  {task.Attempt{AgentReport: partialReport, Validation: failedChecks}, task.StatusFailed},
		"blocking finding":                  {task.Attempt{AgentReport: doneReport, Validation: blockingFinding}, task.StatusFailed},
	} {
		evaluation := EvaluateTurn(c.attempt)
		bottest.AssertEqual(t, name+": status", evaluation.Outcome.Status, c.expected)
		bottest.AssertEqual(t, name+": has feedback", len(evaluation.Feedback) > 0, c.expected == task.StatusFailed)
	}
}

func TestEvaluateReviewRequiresCompleteFinalCall(t *testing.T) {
	for name, turn := range map[string]agent.TurnResult{
		"complete": {Report: doneReport}, "no final call": {}, "remaining work": {Report: partialReport}, "crash": {Report: doneReport, AgentError: "panic"},
	} {
		review := evaluateReview(turn, false)
		bottest.AssertEqual(t, name+": Reviewed", review.Reviewed, name == "complete")
		bottest.AssertEqual(t, name+": is unverified", len(review.UnverifiedReasons) > 0, name != "complete")
	}
}

func TestCheckPlan(t *testing.T) {
	failedPlan := task.Plan{Approach: "Correct the spelling of the greeting in greet.sh"}
	failed := []task.Attempt{{FailureReason: "no plan"}, {AgentReport: task.AgentReport{Plan: &failedPlan}, FailureReason: "the tests failed"}}
	bottest.RequireNoError(t, checkPlan(task.Plan{Approach: "Load each message from a translation table"}, failed, nil))
	for expected, plan := range map[string]task.Plan{"the tests failed": failedPlan, `no episode "e1"`: {EpisodeIDs: []string{"e1"}}} {
		if err := checkPlan(plan, failed, nil); err == nil {
			t.Errorf("checkPlan(%+v) = nil; expected an error with %q", plan, expected)
		} else {
			bottest.AssertContains(t, err.Error(), expected)
		}
	}
}
