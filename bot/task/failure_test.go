package task_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/issues"
)

func TestErrorBelongsToTaskUnlessGlobal(t *testing.T) {
	for _, err := range []error{errors.New("unknown"), issues.ErrNotFound, issues.ErrInvalidRequest} {
		if !task.IsTaskError(err) {
			t.Errorf("IsTaskError(%v) = false; expected true", err)
		}
	}
	for _, err := range []error{task.MarkGlobal(errors.New("no sandbox")), issues.ErrAccessDenied, issues.ErrRateLimited, issues.ErrPullsForbidden} {
		if task.IsTaskError(fmt.Errorf("wrapped: %w", err)) {
			t.Errorf("IsTaskError(%v) = true; expected false", err)
		}
	}
}

func TestBackoffGrowsToLimit(t *testing.T) {
	for count, expected := range map[int]time.Duration{1: 10 * time.Minute, 2: time.Hour, 3: 6 * time.Hour, 1000: 6 * time.Hour} {
		if got := (task.Failure{Count: count}).ComputeRetryTime().Sub(time.Time{}); got != expected {
			t.Errorf("delay after %d errors = %s; expected %s", count, got, expected)
		}
	}
}

func TestFailureIsSharedUntilAnotherTaskSucceeds(t *testing.T) {
	modelFailure := &task.Failure{Kind: task.FailureModel}
	concluded := task.Iteration{ID: "lease", Attempts: []task.Attempt{{}}, Outcome: &task.Outcome{Status: task.StatusReady}, Reported: true}
	for name, c := range map[string]struct {
		released []task.Journal
		age      time.Duration
		isShared bool
	}{
		"the same kind":       {[]task.Journal{{Task: "2", Failure: modelFailure}}, 0, true},
		"another kind":        {[]task.Journal{{Task: "2", Failure: &task.Failure{Kind: task.FailurePush}}}, 0, false},
		"its own failure":     {[]task.Journal{{Task: "1", Failure: modelFailure}}, 0, false},
		"an old failure":      {[]task.Journal{{Task: "2", Failure: modelFailure}}, 8 * 24 * time.Hour, false},
		"the other recovered": {[]task.Journal{{Task: "2", Failure: modelFailure}, {Task: "2"}}, 0, false},
		"maintenance since":   {[]task.Journal{{Task: "2", Failure: modelFailure}, {Task: "3"}}, 0, true},
		"a success since":     {[]task.Journal{{Task: "2", Failure: modelFailure}, {Task: "3", Iterations: []task.Iteration{concluded}}}, 0, false},
	} {
		fx, ledger := newTaskFixture(), task.Ledger{}
		fx.runIterations(task.StatusError)
		fx.Journal = fx.RecordFailure(task.OperationWork, task.FailureModel, fx.Now, ledger)
		for _, j := range c.released {
			ledger.Leases = map[task.Key]task.LeaseRecord{j.Task: {ID: "lease"}}
			ledger.ReleaseLease(fx.Now, j)
		}
		ledger.RemoveExpired(time.Time{}.Add(c.age), nil, nil)

		j := fx.RecordFailure(task.OperationWork, task.FailureModel, fx.Now, ledger)

		if j.Failure.IsShared != c.isShared || (j.ConsecutiveErrorCount() == 0) != c.isShared || fx.Journal.ConsecutiveErrorCount() != 1 {
			t.Errorf("%s: failure = %+v, error count = %d; expected IsShared=%v, and the earlier error discounted only then", name, j.Failure, j.ConsecutiveErrorCount(), c.isShared)
		}
	}
}

func TestSharedFailureCountsAgainstTaskAfterTwelveErrors(t *testing.T) {
	fx, ledger := newTaskFixture(), task.Ledger{Failures: map[task.Key]task.FailureRecord{"2": {Kind: task.FailureModel}}}
	for count := 1; count <= 14; count++ {
		fx.Journal = fx.RecordFailure(task.OperationWork, task.FailureModel, fx.Now, ledger)
		if got, expected := fx.Journal.Failure.IsShared, count <= 12; got != expected {
			t.Errorf("IsShared at error %d = %v; expected %v", count, got, expected)
		}
	}
}

func TestRepeatedGlobalErrorMarksTaskAsFailing(t *testing.T) {
	var j task.Journal
	for count := 1; count <= task.MaxConsecutiveErrors; count++ {
		j.Iterations = append(j.Iterations, task.Iteration{Outcome: &task.Outcome{Status: task.StatusError}})
		if got, expected := j.IsFailing(), count == task.MaxConsecutiveErrors; got != expected || j.ConsecutiveErrorCount() != 0 {
			t.Errorf("after %d global errors, IsFailing() = %v and the error count = %d; expected %v and 0", count, got, j.ConsecutiveErrorCount(), expected)
		}
	}
}
