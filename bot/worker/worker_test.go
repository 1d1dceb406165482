package worker

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/afk/afk/bot/model"
	"github.com/afk/afk/bot/repository"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/workspace"
	"github.com/afk/afk/internal/bottest"
	"github.com/afk/afk/issues"
)

// fakeGitHub implements the methods that can stop the work.
type fakeGitHub struct {
	GitHub
	expiry time.Time
	poll   func(context.Context) (bool, issues.Labels, error)
}

func (g fakeGitHub) TokenExpiry() time.Time { return g.expiry }
func (g fakeGitHub) WatchIssue(int) func(context.Context) (bool, issues.Labels, error) {
	return g.poll
}

func TestEditedPlanFileIsRecordedAsNewApproval(t *testing.T) {
	w := &Worker{Repository: &repository.Handle{}, Console: bottest.NewConsole()}
	s := task.Snapshot{PlanFile: &task.PlanFile{Title: "Plan", Body: "First."}}
	s.Journal = w.appendIteration(s, "first", nil)
	s.Journal = w.appendIteration(s, "unedited", nil)
	s.PlanFile = &task.PlanFile{Title: "Plan", Body: "Second."}

	iterations := w.appendFinishedIteration(s, "edited", task.Outcome{}, nil).Iterations

	if first := iterations[0].ApprovalID; iterations[1].ApprovalID != first || iterations[2].ApprovalID == first {
		t.Errorf("iterations = %+v; expected only the last to have a new ApprovalID", iterations)
	}
}

func TestClassifyInterruption(t *testing.T) {
	timeout, taskErr := limitExceededError("timeout"), task.Error{Cause: errors.New("crash")}
	unchanged, changed := []task.Attempt{{Tree: "start"}}, []task.Attempt{{Tree: "new"}}
	for name, c := range map[string]struct {
		interruption interruption
		attempts     []task.Attempt
		expected     task.Status
	}{
		"withdrawal, even if cancelled":  {interruption{cause: errWithdrawn, runCancelled: true}, changed, task.StatusWithdrawn},
		"cancellation":                   {interruption{cause: context.Canceled, runCancelled: true}, changed, task.StatusNeedsHuman},
		"timeout between attempts":       {interruption{cause: timeout}, []task.Attempt{{Tree: "new", FailureReason: "x"}}, task.StatusFailed},
		"timeout after a change":         {interruption{cause: timeout}, changed, task.StatusPartial},
		"timeout before a change":        {interruption{cause: timeout}, unchanged, task.StatusFailed},
		"timeout before an attempt":      {interruption{cause: timeout}, nil, task.StatusError},
		"token expiry after a change":    {interruption{cause: errTokenExpiring}, changed, task.StatusPartial},
		"token expiry before a change":   {interruption{cause: errTokenExpiring}, unchanged, task.StatusError},
		"full budget before a change":    {interruption{cause: budgetExhaustedError(10)}, unchanged, task.StatusNeedsHuman},
		"full budget after a change":     {interruption{cause: budgetExhaustedError(10)}, changed, task.StatusNeedsHuman},
		"reduced budget before a change": {interruption{cause: budgetExhaustedError(3), budgetReduced: true}, unchanged, task.StatusLimited},
		"reduced budget after a change":  {interruption{cause: budgetExhaustedError(3), budgetReduced: true}, changed, task.StatusPartial},
		"setup failure":                  {interruption{cause: &workspace.SetupError{}}, nil, task.StatusError},
		"task error":                     {interruption{cause: taskErr}, unchanged, task.StatusError},
	} {
		t.Run(name, func(t *testing.T) {
			var input iterationResult
			j := &input.snapshot.Journal
			j.Iterations, c.interruption.startTree = append(j.Iterations, task.Iteration{Attempts: c.attempts}), "start"
			before := j.Clone()

			result, err := classifyInterruption(input, c.interruption)

			bottest.AssertEqual(t, "status", result.outcome.Status, c.expected)
			bottest.AssertEqual(t, "returns the cause", errors.Is(err, c.interruption.cause), c.expected == task.StatusError)
			bottest.AssertEqual(t, "has a FailureReason", result.snapshot.Journal.LatestIteration().LastAttempt().FailureReason != "", c.expected == task.StatusFailed)
			bottest.AssertEqual(t, "input journal", *j, before)
		})
	}
}

type failingTransport struct{}

func (failingTransport) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusInternalServerError, Body: http.NoBody}, nil
}

func TestTimeoutDuringModelRetriesIsModelError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := model.Model{Provider: model.Anthropic, Meter: model.NewMeter(1), Transport: failingTransport{}, RetryTimeout: model.DefaultRetryTimeout}
		handler, err := m.NewHandler()
		bottest.RequireNoError(t, err)
		ctx, stop := (&Worker{Config: Config{Timeout: time.Minute}, GitHub: fakeGitHub{}}).newWorkContext(t.Context())
		defer stop(nil)

		handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, "POST", "/v1/messages", strings.NewReader("{}")))

		bottest.AssertEqual(t, "failure kind", task.ClassifyFailure(findInterruptionCause(ctx, m.Meter, ctx.Err())), task.FailureModel)
	})
}

func TestWorkStopsAtTimeoutOrBeforeTokenExpiry(t *testing.T) {
	for tokenLifetime, expected := range map[time.Duration]time.Duration{2 * time.Hour: time.Hour, 30 * time.Minute: 28 * time.Minute, time.Minute: 30 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			startedAt := time.Now()
			w := &Worker{Config: Config{Timeout: time.Hour}, GitHub: fakeGitHub{expiry: startedAt.Add(tokenLifetime)}}
			ctx, stop := w.newWorkContext(t.Context())
			defer stop(nil)

			<-ctx.Done()

			bottest.AssertEqual(t, "duration", time.Since(startedAt), expected)
			bottest.AssertEqual(t, "cause is errTokenExpiring", errors.Is(context.Cause(ctx), errTokenExpiring), expected < time.Hour)
		})
	}
}

func TestWatchForWithdrawal(t *testing.T) {
	labelled := issues.Labels{"afk"}
	for name, c := range map[string]struct {
		before, after issues.Issue
		pollErr       error
		expected      bool
	}{
		"unchanged":      {before: issues.Issue{Open: true, Labels: labelled}, after: issues.Issue{Open: true, Labels: labelled}},
		"never labelled": {before: issues.Issue{Open: true}, after: issues.Issue{Open: true}},
		"closed earlier": {before: issues.Issue{Labels: labelled}, after: issues.Issue{Labels: labelled}},
		"poll error":     {before: issues.Issue{Open: true, Labels: labelled}, pollErr: errors.New("outage")},
		"closed":         {before: issues.Issue{Open: true}, expected: true},
		"label removed":  {before: issues.Issue{Open: true, Labels: labelled}, after: issues.Issue{Open: true}, expected: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			poll := func(context.Context) (bool, issues.Labels, error) { return c.after.Open, c.after.Labels, c.pollErr }
			w := &Worker{Config: Config{Label: "afk", Timeout: time.Hour, PollInterval: time.Minute}, GitHub: fakeGitHub{poll: poll}}
			ctx, stop := w.newWorkContext(t.Context())
			defer stop(nil)

			w.watchForWithdrawal(ctx, stop, task.Snapshot{Issue: &c.before})
			<-ctx.Done()

			bottest.AssertEqual(t, name+": withdrawn", errors.Is(context.Cause(ctx), errWithdrawn), c.expected)
		})
	}
}

func TestPeriodicCallsStopWithTheTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		startedAt := time.Now()
		var calls []time.Duration
		stop := startPeriodicCalls(t.Context(), checkpointInterval, func(ctx context.Context) {
			if calls = append(calls, time.Since(startedAt)); len(calls) == 3 {
				<-ctx.Done()
			}
		})

		time.Sleep(16 * time.Minute)
		stop()
		time.Sleep(time.Hour)

		bottest.AssertEqual(t, "call times", calls, []time.Duration{5 * time.Minute, 10 * time.Minute, 15 * time.Minute})
	})
}

func TestFindResumedAttempt(t *testing.T) {
	for name, c := range map[string]struct {
		edit                   func(*task.Iteration, *AttemptInput)
		isResumed, keepsReview bool
	}{
		"unchanged":         {func(*task.Iteration, *AttemptInput) {}, true, true},
		"error outcome":     {func(it *task.Iteration, _ *AttemptInput) { it.Outcome = &task.Outcome{Status: task.StatusError} }, true, true},
		"unfinished review": {func(it *task.Iteration, _ *AttemptInput) { it.Attempts[0].Validation.Reviewed = false }, true, false},
		"base has advanced": {func(_ *task.Iteration, input *AttemptInput) { input.Start.Tree = "rebased" }, true, false},
		"new comment": {edit: func(_ *task.Iteration, input *AttemptInput) {
			input.Prompt.Comments = []issues.Comment{{Body: "Also this."}}
		}},
		"new CI failure":     {edit: func(_ *task.Iteration, input *AttemptInput) { input.Prompt.Feedback = []task.Feedback{{ID: "ci"}} }},
		"conflict":           {edit: func(_ *task.Iteration, input *AttemptInput) { input.Start.Conflicts = []string{"a"} }},
		"deleted ref":        {edit: func(_ *task.Iteration, input *AttemptInput) { input.Start.SavedTree = "" }},
		"older checkpoint":   {edit: func(it *task.Iteration, _ *AttemptInput) { it.Attempts[0].Tree = "newer" }},
		"no final call":      {edit: func(it *task.Iteration, _ *AttemptInput) { it.Attempts[0].AgentReport.FinalCall = task.FinalCall{} }},
		"failed attempt":     {edit: func(it *task.Iteration, _ *AttemptInput) { it.Attempts[0].FailureReason = "x" }},
		"asked a maintainer": {edit: func(it *task.Iteration, _ *AttemptInput) { it.Outcome = &task.Outcome{Status: task.StatusNeedsHuman} }},
	} {
		input := AttemptInput{Start: workspace.StartPoint{Tree: "saved", SavedTree: "saved"}}
		it := task.Iteration{InputDigest: computeInputDigest(input.Prompt), Checkpoint: &task.Checkpoint{Ref: "ref"}, Attempts: []task.Attempt{{
			Tree: "saved", Validation: &task.ValidationResult{Reviewed: true}, AgentReport: task.AgentReport{FinalCall: task.FinalCall{Kind: task.FinalCallDone}},
		}}}
		c.edit(&it, &input)

		result, isResumed := findResumedAttempt(task.Journal{Iterations: []task.Iteration{it, {}}}, input)

		bottest.AssertEqual(t, name+": resumed", isResumed, c.isResumed)
		bottest.AssertEqual(t, name+": keeps the review", result.attempt.Validation != nil, c.keepsReview)
	}
}
