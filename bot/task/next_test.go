package task_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/issues"
)

func describeStep(step task.Step) string {
	return strings.TrimPrefix(fmt.Sprintf("%T: %s", step, step.Describe()), "task.")
}

func TestSelectNextStep(t *testing.T) {
	const ready, partial, asked, failed, errored = task.StatusReady, task.StatusPartial, task.StatusNeedsHuman, task.StatusFailed, task.StatusError
	merge := func(fx *taskFixture) { fx.endPull(issues.PullMerged); fx.applyMaintenanceSteps() }
	reject := func(fx *taskFixture) { fx.endPull(issues.PullClosed); fx.applyMaintenanceSteps() }
	review := func(by issues.Actor) func(*taskFixture) {
		return func(fx *taskFixture) { fx.addComment(&fx.Pull.Comments, by) }
	}
	reply := func(by issues.Actor) func(*taskFixture) {
		return func(fx *taskFixture) { fx.addComment(&fx.Issue.Comments, by) }
	}
	run := func(statuses ...task.Status) func(*taskFixture) {
		return func(fx *taskFixture) { fx.runIterations(statuses...) }
	}
	relabel := func(fx *taskFixture) { fx.applyLabel(maintainer) }
	unlabel := func(fx *taskFixture) { fx.removeLabels("afk") }
	block := func(fx *taskFixture) { fx.Blockers = []issues.Ref{{Number: 7}, {Repository: "a/b", Number: 8}} }
	failCI, passCI := (*taskFixture).failCI, (*taskFixture).passCI
	fail := func(operation task.Operation, kind task.FailureKind) func(*taskFixture) {
		return func(fx *taskFixture) { fx.Journal = fx.RecordFailure(operation, kind, fx.Now, task.Ledger{}) }
	}
	failWork, failPush := fail(task.OperationWork, task.FailureModel), fail(task.OperationReport, task.FailurePush)
	holdCommit := func(fx *taskFixture) {
		fx.addIteration(nil, ready)
		fx.Journal.LatestIteration().Outcome.PendingCommit = "commit"
	}
	wait := func(d time.Duration) func(*taskFixture) { return func(fx *taskFixture) { fx.Now = fx.Now.Add(d) } }
	explicit := func(fx *taskFixture) { fx.Policy.IsExplicitTask = true }
	failLoad := func(fx *taskFixture) { fx.Issue, fx.LoadErr = nil, issues.ErrNotFound }
	spend := func(status task.Status, usd float64) func(*taskFixture) {
		return func(fx *taskFixture) { fx.runIterations(status); fx.Journal.LatestIteration().Outcome.CostUSD = usd }
	}
	submitReview := func(state string) func(*taskFixture) {
		return func(fx *taskFixture) {
			id := fx.advanceClock()
			fx.Pull.Reviews = append(fx.Pull.Reviews, issues.Review{ID: id, Author: maintainer, PublishedAt: fx.Now, State: state})
		}
	}
	removeCursors := func(fx *taskFixture) { // as in a journal of an earlier release
		for i := range fx.Journal.Iterations {
			fx.Journal.Iterations[i].Cursor, fx.Journal.Iterations[i].StartedAt = nil, fx.Now
		}
	}
	conflict := func(fx *taskFixture) { fx.Pull.HasConflicts = true }
	resolveTwice := func(fx *taskFixture) {
		for range task.MaxConflictRounds {
			conflict(fx)
			fx.runIterations(ready)
		}
	}
	type scenario = []func(*taskFixture)

	for name, c := range map[string]struct {
		scenario scenario
		expected string
	}{
		"new":                       {nil, "Work: it is new"},
		"leased":                    {scenario{func(fx *taskFixture) { fx.Lease = &task.LeaseRecord{Run: task.WorkflowRun{ID: 9}} }}, "Wait: run 9 is working on it"},
		"untrusted label":           {scenario{func(fx *taskFixture) { fx.applyLabel(untrustedUser) }}, "Wait: outsider labelled it"},
		"unlabelled":                {scenario{unlabel}, "Wait: the label was removed"},
		"closed":                    {scenario{func(fx *taskFixture) { fx.Issue.Open = false }}, "Wait: the issue is closed"},
		"gone":                      {scenario{func(fx *taskFixture) { fx.Issue = nil }}, "Wait: there is no such issue, or it has more than 3,000 comments, edits or events"},
		"blocked":                   {scenario{block}, "Wait: blocked by #7, a/b#8"},
		"blocked after starting":    {scenario{run(partial), block}, "Work: its work is unfinished"},
		"another label":             {scenario{run(partial), func(fx *taskFixture) { fx.Policy.Label = "night" }}, "Wait: it was started with the label afk"},
		"unreported and withdrawn":  {scenario{func(fx *taskFixture) { fx.addIteration(nil, ready) }, unlabel}, "Report"},
		"pull slot, no journal":     {scenario{unlabel, func(fx *taskFixture) { fx.HasPullSlot = true }}, "ReconcileLabels"},
		"a state label missing":     {scenario{run(asked), func(fx *taskFixture) { fx.removeLabels(task.LabelNeedsHuman) }}, "ReconcileLabels"},
		"killed and withdrawn":      {scenario{run(statusKilled), unlabel}, "ReconcileLabels"},
		"two errors":                {scenario{run(statusKilled, errored)}, "Work: it is new"},
		"three errors":              {scenario{run(statusKilled, errored, statusKilled)}, "Escalate"},
		"nonconsecutive errors":     {scenario{run(statusKilled, statusKilled, partial, statusKilled)}, "Work: its work is unfinished"},
		"withdrawn or limited":      {scenario{run(task.StatusWithdrawn, task.StatusLimited, task.StatusWithdrawn)}, "Work: it is new"},
		"asked":                     {scenario{reply(maintainer), run(asked), reply(untrustedUser), reply(reviewBot)}, "Wait: it needs a reply from a user with write access"},
		"answered":                  {scenario{run(asked), reply(maintainer)}, "Work: its question was answered"},
		"answered, then killed":     {scenario{run(asked), reply(maintainer), run(statusKilled)}, "Work: its question was answered"},
		"asked, labelled again":     {scenario{run(asked), relabel}, "Work: it was approved again"},
		"failed":                    {scenario{run(failed), reply(maintainer)}, "Wait: it failed"},
		"failed, labelled again":    {scenario{run(failed), relabel}, "Work: it was labelled again"},
		"four continuations":        {scenario{run(slices.Repeat([]task.Status{partial}, 5)...)}, "Work: its work is unfinished"},
		"five continuations":        {scenario{run(slices.Repeat([]task.Status{partial}, 6)...)}, "Escalate"},
		"in review":                 {scenario{run(ready), review(untrustedUser), relabel}, "Wait: pull request #3 is in review"},
		"reviewed":                  {scenario{run(ready), review(maintainer)}, "Work: its pull request was reviewed"},
		"review handled":            {scenario{run(ready), review(maintainer), run(ready)}, "Wait: pull request #3 is in review"},
		"CI failure":                {scenario{run(ready), failCI}, "Work: CI failed"},
		"CI round limit":            {scenario{run(ready), failCI, run(ready), failCI, run(ready), failCI, run(ready), failCI}, "Escalate"},
		"CI passes, escalated":      {scenario{run(ready), failCI, run(ready), failCI, run(ready), failCI, run(ready), failCI, run(asked), passCI}, "Resume"},
		"CI passes, asked":          {scenario{run(ready), failCI, run(asked), passCI}, "Wait: it needs a reply from a user with write access"},
		"conflicting":               {scenario{run(ready), func(fx *taskFixture) { fx.Pull.HasConflicts = true }}, "Work: its pull request conflicts"},
		"error":                     {scenario{run(errored), failWork}, "Backoff: it is backing off after error 1, until 0001-01-01 00:13 UTC"},
		"error, delay passed":       {scenario{run(errored), failWork, wait(10 * time.Minute)}, "Work"},
		"second error":              {scenario{run(errored), failWork, failWork, wait(59 * time.Minute)}, "Backoff"},
		"error, then a comment":     {scenario{run(errored), failWork, reply(maintainer)}, "Work"},
		"error, other comments":     {scenario{reply(maintainer), run(errored), failWork, reply(untrustedUser), reply(reviewBot)}, "Backoff"},
		"error, labelled again":     {scenario{run(errored), failWork, relabel}, "Work"},
		"error, explicit task":      {scenario{run(errored), failWork, explicit}, "Work"},
		"error, then a merge":       {scenario{run(partial, errored), failWork, func(fx *taskFixture) { fx.endPull(issues.PullMerged) }}, "RecordResolution"},
		"rejected push":             {scenario{holdCommit, failPush}, "Backoff"},
		"rejected push, withdrawn":  {scenario{holdCommit, failPush, unlabel}, "Report"},
		"merge queue":               {scenario{holdCommit, fail(task.OperationReport, task.FailureMergeQueue)}, "Backoff: its pull request is in the merge queue"},
		"unreadable":                {scenario{failLoad}, "RecordLoadFailure"},
		"unreadable again":          {scenario{failLoad, fail(task.OperationLoad, task.FailureRequest)}, "Backoff"},
		"readable again":            {scenario{run(ready), fail(task.OperationLoad, task.FailureRequest)}, "ReconcileLabels"},
		"budget remains":            {scenario{spend(partial, 9), spend(partial, 9)}, "Work"},
		"budget spent":              {scenario{spend(partial, 9), spend(errored, 10.5), reply(untrustedUser), reply(reviewBot)}, "Escalate"},
		"budget spent when killed":  {scenario{run(statusKilled), func(fx *taskFixture) { fx.Journal.LatestIteration().Spending = task.NewSpending(19) }}, "Escalate"},
		"budget spent on CI":        {scenario{spend(ready, 12), failCI, spend(ready, 8), failCI}, "Escalate"},
		"budget, review by a bot":   {scenario{spend(ready, 20), review(reviewBot)}, "Escalate"},
		"budget, an empty review":   {scenario{spend(partial, 20), submitReview("COMMENTED")}, "Escalate"},
		"budget, then an approval":  {scenario{spend(partial, 20), submitReview("APPROVED")}, "Work"},
		"budget, then a comment":    {scenario{spend(partial, 20), reply(maintainer)}, "Work"},
		"budget, labelled again":    {scenario{spend(partial, 20), relabel}, "Work"},
		"budget spent again":        {scenario{spend(partial, 20), reply(maintainer), spend(partial, 20)}, "Escalate"},
		"budget, explicit task":     {scenario{spend(partial, 20), explicit}, "Escalate"},
		"budget, old journal":       {scenario{spend(partial, 20), removeCursors}, "Escalate"},
		"old journal, a comment":    {scenario{spend(partial, 20), removeCursors, reply(maintainer)}, "Work"},
		"third conflict":            {scenario{run(ready), resolveTwice, conflict, review(untrustedUser)}, "Notify"},
		"third conflict, notified":  {scenario{run(ready), resolveTwice, conflict, (*taskFixture).applyMaintenanceSteps}, "Wait: pull request #3 conflicts again"},
		"third conflict, a comment": {scenario{run(ready), resolveTwice, conflict, reply(maintainer)}, "Work: its pull request conflicts"},
		"third conflict, reviewed":  {scenario{run(ready), submitReview("APPROVED"), resolveTwice, conflict}, "Work: its pull request conflicts"},
		"just merged":               {scenario{run(ready), func(fx *taskFixture) { fx.endPull(issues.PullMerged) }}, "RecordResolution"},
		"merged":                    {scenario{run(ready), merge}, "Wait: pull request #3 was merged"},
		"merged unfinished":         {scenario{run(partial), merge}, "Work: its work is unfinished"},
		"rejected":                  {scenario{run(partial), relabel, reject}, "Wait: pull request #3 was closed unmerged"},
		"rejected, labelled again":  {scenario{run(ready), reject, relabel}, "Work: it was labelled again"},
	} {
		fx := newTaskFixture()
		for _, event := range c.scenario {
			event(fx)
		}
		if got := describeStep(task.SelectNextStep(fx.Snapshot)); !strings.HasPrefix(got, c.expected) {
			t.Errorf("Next(%s) = %q; expected prefix %q", name, got, c.expected)
		}
	}
}

func TestOnlyUnreviewedConflictIsDeferred(t *testing.T) {
	for _, author := range []issues.Actor{maintainer, untrustedUser} {
		fx := newTaskFixture()
		fx.runIterations(task.StatusReady)
		fx.Pull.HasConflicts, fx.Pull.Reviews = true, []issues.Review{{Author: author, PublishedAt: fx.Now, State: "APPROVED"}}
		if work := task.SelectNextStep(fx.Snapshot).(task.Work); work.IsDeferred != (author == untrustedUser) {
			t.Errorf("after a review by %s, IsDeferred = %v", author, work.IsDeferred)
		}
	}
}

var (
	finalStatuses = []task.Status{task.StatusReady, task.StatusReady, task.StatusDraft, task.StatusPartial, task.StatusNeedsHuman, task.StatusFailed, task.StatusError, statusKilled}

	issueEvents = []func(*taskFixture){
		func(fx *taskFixture) { fx.applyLabel(maintainer) },
		func(fx *taskFixture) { fx.applyLabel(maintainer); fx.Issue.Open = true },
		func(fx *taskFixture) { fx.applyLabel(untrustedUser) },
		func(fx *taskFixture) { fx.removeLabels("afk") },
		func(fx *taskFixture) { fx.removeLabels(task.ListStateLabels()...) },
		func(fx *taskFixture) { fx.Issue.Open = !fx.Issue.Open },
		func(fx *taskFixture) { fx.addComment(&fx.Issue.Comments, maintainer) },
		func(fx *taskFixture) { fx.addComment(&fx.Issue.Comments, untrustedUser) },
	}
	pullEvents = []func(*taskFixture){
		func(fx *taskFixture) { fx.addComment(&fx.Pull.Comments, maintainer) },
		func(fx *taskFixture) { fx.addComment(&fx.Pull.Comments, untrustedUser) },
		func(fx *taskFixture) { fx.addComment(&fx.Pull.Comments, reviewBot) },
		func(fx *taskFixture) { fx.Pull.BaseCommit, fx.Pull.HasConflicts = fmt.Sprint(fx.advanceClock()), true },
		func(fx *taskFixture) { fx.endPull(issues.PullMerged) },
		func(fx *taskFixture) { fx.endPull(issues.PullClosed) },
		(*taskFixture).failCI,
		(*taskFixture).passCI,
		(*taskFixture).moveHead,
	}
)

// User events are interleaved with afk's steps. Then users stop, and CI, a review
// bot and the agent keep generating work. SelectNextStep must still reach Wait.
func TestNextTerminatesOnRandomHistories(t *testing.T) {
	for seed := range uint64(2000) {
		fx, random := newTaskFixture(), rand.New(rand.NewPCG(seed, 0))
		var trace []string
		fail := func(reason string) { t.Fatalf("seed %d: %s, after\n%s", seed, reason, strings.Join(trace, "\n")) }
		step := func(status task.Status) (isWaiting bool) {
			next := task.SelectNextStep(fx.Snapshot)
			trace = append(trace, describeStep(next)+" → "+string(status))
			if reason := fx.findInvariantViolation(next); reason != "" {
				fail(reason)
			}
			fx.applyStep(next, status)
			_, isWaiting = next.(task.Wait)
			return isWaiting
		}

		for range 60 {
			switch n := random.IntN(10); {
			case n < 2:
				issueEvents[random.IntN(len(issueEvents))](fx)
			case n < 5 && fx.HasOpenPull():
				pullEvents[random.IntN(len(pullEvents))](fx)
			case n == 5 && fx.Pull != nil && fx.Pull.State == issues.PullClosed:
				fx.Pull.State = issues.PullOpen
			default:
				step(finalStatuses[random.IntN(len(finalStatuses))])
			}
		}

		repeatedStatuses := []task.Status{finalStatuses[random.IntN(len(finalStatuses))], finalStatuses[random.IntN(len(finalStatuses))]}
		for steps, head := 0, ""; !step(repeatedStatuses[random.IntN(2)]); steps++ {
			if fx.HasOpenPull() && fx.Pull.HeadCommit != head {
				if head = fx.Pull.HeadCommit; seed&1 != 0 {
					fx.failCI()
				}
				if seed&2 != 0 {
					fx.addComment(&fx.Pull.Comments, reviewBot)
				}
			}
			if steps == 150 {
				fail("no Wait within 150 steps")
			}
		}
	}
}

// findInvariantViolation describes the invariant that step violates, or returns "".
func (fx *taskFixture) findInvariantViolation(step task.Step) string {
	handled := map[string]bool{}
	for _, it := range fx.Journal.Iterations {
		for _, f := range it.Feedback {
			handled[f.ID] = handled[f.ID] || it.IsConcluded()
		}
	}
	labelling := fx.Issue.LabelEvents[len(fx.Issue.LabelEvents)-1]
	isApproved := fx.Issue.Open && fx.Issue.Labels.Has("afk") && labelling.Actor == maintainer
	switch step := step.(type) {
	case task.Work:
		last := fx.Journal.LastConcludedIteration()
		switch {
		case !isApproved:
			return "Work without approval"
		case slices.ContainsFunc(step.Feedback, func(f task.Feedback) bool { return handled[f.ID] || f.Author == untrustedUser }):
			return "Work on handled or untrusted feedback"
		case len(step.Feedback) == 0 && last != nil && last.ApprovalID == labelling.ID && last.Outcome.Status != task.StatusPartial:
			return "Work without a trigger"
		}
	case task.Wait:
		unanswered := func(c issues.Comment) bool { return c.Author == maintainer && !handled[fmt.Sprint("comment-", c.ID)] }
		switch {
		case fx.Issue.Labels.Has(task.LabelWorking) || fx.HasPullSlot != fx.HasOpenPull():
			return "Wait with a stale label or pull slot"
		case isApproved && fx.Journal.LastConcludedIteration() == nil:
			return "Wait on a new approved task"
		case isApproved && fx.HasOpenPull() && slices.ContainsFunc(fx.Pull.Comments, unanswered):
			return "Wait with an unhandled trusted comment"
		}
	}
	return ""
}
