package journal

import (
	"slices"
	"testing"

	"github.com/afk/afk/bot/task"
)

func assertValues[T any, V comparable](t *testing.T, items []T, getValue func(T) V, expected ...V) {
	t.Helper()
	var got []V
	for _, item := range items {
		got = append(got, getValue(item))
	}
	if !slices.Equal(got, expected) {
		t.Errorf("stored %T values = %v; the constants are %v", expected[0], got, expected)
	}
}

// values.json has every enumerated value that format 1 stores, in the order listed here.
func TestFormat1ValuesMatchConstants(t *testing.T) {
	j, err := decodeJournal("12", readFixture(t, "values.json"))
	if err != nil {
		t.Fatal(err)
	}
	it, attempt := j.LatestIteration(), j.LatestIteration().LastAttempt()
	assertValues(t, j.Iterations, func(it task.Iteration) task.Status { return it.Outcome.Status },
		task.StatusReady, task.StatusDraft, task.StatusPartial, task.StatusNeedsHuman, task.StatusFailed, task.StatusLimited, task.StatusWithdrawn, task.StatusError)
	assertValues(t, it.Feedback, func(f task.Feedback) task.FeedbackKind { return f.Kind },
		task.FeedbackAnswer, task.FeedbackPullComment, task.FeedbackReviewThread, task.FeedbackCIFailure,
		task.FeedbackMergeConflict, task.FeedbackCheckFailure, task.FeedbackReviewFinding, task.FeedbackGateRejection)
	assertValues(t, it.Attempts, func(a task.Attempt) task.FinalCallKind { return a.AgentReport.FinalCall.Kind },
		task.FinalCallNone, task.FinalCallDone, task.FinalCallAsk, task.FinalCallGiveUp)
	assertValues(t, it.Attempts, func(a task.Attempt) task.NewTestResult { return a.Validation.NewTestResult },
		task.NewTestsFailOnBase, task.NewTestsPassOnBase, task.BaseFailsWithoutNewTests, task.NoNewTests)
	assertValues(t, attempt.AgentReport.Decisions, func(d task.Decision) task.Confidence { return d.Confidence },
		task.ConfidenceHigh, task.ConfidenceMedium, task.ConfidenceLow)
	assertValues(t, attempt.Validation.Findings, func(f task.Finding) task.Severity { return f.Severity },
		task.SeverityCritical, task.SeverityHigh, task.SeverityMedium, task.SeverityLow)
	assertValues(t, attempt.Validation.Checks, func(c task.CheckResult) task.CheckStatus { return c.Status },
		task.CheckPassed, task.CheckRegressed, task.CheckFailsOnBase, task.CheckFlaky, task.CheckHostBlocked, task.CheckToolMissing)
}
