package worker

import (
	"fmt"
	"slices"

	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/text"
	"github.com/afk/afk/bot/workspace"
)

// Evaluation is afk's decision on a turn. The attempt ends with Outcome, unless Feedback is returned to the agent.
type Evaluation struct {
	Outcome       task.Outcome
	Feedback      []task.Feedback
	FailureReason string // set with task.StatusFailed
}

// TurnContext is the state in which a turn ran.
type TurnContext struct {
	Snapshot           task.Snapshot // its journal's latest iteration has the earlier attempts
	Start              workspace.StartPoint
	PreviousRejections []task.FileRejection // of the previous turn
}

func newEvaluation(status task.Status, reason string) *Evaluation {
	return &Evaluation{Outcome: task.Outcome{Status: status, Reason: reason}}
}

func newFailure(reason string) *Evaluation {
	return &Evaluation{Outcome: task.Outcome{Status: task.StatusFailed}, FailureReason: reason}
}

// ClassifyTurn evaluates a turn whose result does not depend on validation. It returns nil if the
// change must be validated. It relies on the files rather than the agent's report; the first matching case applies.
func ClassifyTurn(attempt task.Attempt, c TurnContext) (*Evaluation, error) {
	j, report := c.Snapshot.Journal, attempt.AgentReport
	isUnchanged, equalsBase := attempt.Tree == c.Start.Tree, attempt.Tree == c.Start.MergeBaseTree
	isFirstTurn := len(j.LatestIteration().Attempts)+len(attempt.Remediations) == 0
	switch {
	case report.FinalCall.Kind == task.FinalCallAsk:
		return newEvaluation(task.StatusNeedsHuman, ""), nil
	case report.FinalCall.Kind == task.FinalCallGiveUp:
		return newFailure("the agent gave up"), nil
	case attempt.CrashOutput != "" && isUnchanged && isFirstTurn && (report.Plan == nil || attempt.PlanReused):
		return nil, task.Error{Kind: task.FailureAgent, Cause: fmt.Errorf("the agent stopped with an error before it began: %s", attempt.CrashOutput)}
	case len(attempt.RejectedFiles) > 0:
		return evaluateRejections(attempt, c.PreviousRejections), nil
	case isUnchanged && !attempt.IsComplete():
		return evaluateNoProgress(attempt, j.Status()), nil
	case isUnchanged && c.isPullComplete():
		return &Evaluation{Outcome: task.Outcome{Status: j.Status(), AnsweredOnly: true}}, nil
	case equalsBase && attempt.IsComplete():
		return newEvaluation(task.StatusNeedsHuman, "The agent finished with no file changed, so there is nothing to publish. If no change is needed, close the issue."), nil
	case equalsBase:
		return newEvaluation(task.StatusNeedsHuman, "The agent reverted all the earlier work, and did not finish."), nil
	case slices.ContainsFunc(listFailedAttempts(j), attempt.RepeatsFailedTree):
		return newFailure("its change is identical to one that failed, so it was not validated again"), nil
	}
	return nil, nil
}

// isPullComplete reports whether the pull request has complete work that needs no new commit.
func (c TurnContext) isPullComplete() bool {
	j := c.Snapshot.Journal
	return c.Snapshot.HasOpenPull() && j.Status().IsComplete() && !j.HasInterruptedWork() && c.Start.Head == c.Start.BranchTip
}

func evaluateNoProgress(attempt task.Attempt, previousStatus task.Status) *Evaluation {
	switch {
	case attempt.CalledDone():
		return newEvaluation(task.StatusNeedsHuman, "The agent reports remaining work, but changed nothing.")
	case attempt.CrashOutput != "":
		return newFailure("the agent stopped with an error and changed nothing")
	case previousStatus == task.StatusPartial:
		return newEvaluation(task.StatusNeedsHuman, "The work is unfinished, and this iteration made no progress on it.")
	}
	return newFailure("the agent stopped without finishing and changed nothing")
}

// evaluateRejections returns rejected files for remediation, unless the previous turn had the same ones.
func evaluateRejections(attempt task.Attempt, previous []task.FileRejection) *Evaluation {
	evaluation := newEvaluation(task.StatusNeedsHuman, "The work is unfinished, because the publish gate rejected part of it.")
	if !attempt.CalledDone() || slices.Equal(attempt.RejectedFiles, previous) {
		return evaluation
	}
	for _, rejection := range attempt.RejectedFiles {
		evaluation.Feedback = append(evaluation.Feedback, task.Feedback{
			Kind: task.FeedbackGateRejection, Path: task.UntrustedText(rejection.Path), Text: task.UntrustedText(rejection.Reason),
		})
	}
	return evaluation
}

// EvaluateTurn evaluates a turn whose change has been validated.
func EvaluateTurn(attempt task.Attempt) Evaluation {
	switch failures := attempt.Validation.BlockingFailures(); {
	case attempt.CrashOutput != "":
		return Evaluation{Outcome: task.Outcome{Status: task.StatusPartial, Reason: "The agent stopped with an error.", Detail: attempt.CrashOutput}}
	case !attempt.CalledDone():
		return *newEvaluation(task.StatusPartial, "The agent stopped without reporting that it had finished.")
	case len(failures) > 0:
		evaluation := newFailure(fmt.Sprintf("validation did not pass: %s", summarizeFeedback(failures)[0]))
		evaluation.Feedback = failures
		return *evaluation
	case !attempt.IsComplete():
		return *newEvaluation(task.StatusPartial, "")
	case attempt.Validation.IsVerified():
		return *newEvaluation(task.StatusReady, "")
	}
	return *newEvaluation(task.StatusDraft, "")
}

// summarizeFeedback returns one line for each item.
func summarizeFeedback(feedback []task.Feedback) (lines []task.UntrustedText) {
	for _, f := range feedback {
		line := fmt.Sprintf("`%s` failed", f.Subject)
		switch f.Kind {
		case task.FeedbackReviewFinding:
			line = fmt.Sprintf("a %s finding: %s", f.Subject, f.Text)
		case task.FeedbackGateRejection:
			line = fmt.Sprintf("`%s`: %s", f.Path, f.Text)
		}
		lines = append(lines, task.UntrustedText(text.Truncate(text.CollapseWhitespace(line), 300)))
	}
	return lines
}
