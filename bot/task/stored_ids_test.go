package task

import (
	"strings"
	"testing"

	"github.com/afk/afk/issues"
)

// Journals store these IDs and later runs recompute them. The expected values are those of d561bd9.
func TestStoredIDsMatchFormat1(t *testing.T) {
	user := issues.Actor{Login: "ada"}
	comment := issues.Comment{ID: 7, Author: user, Body: "Change it."}
	lint := issues.Check{Workflow: "CI", Name: "lint", State: issues.CheckFailed}
	s := Snapshot{
		Policy: SelectionPolicy{IncludeUnlabeled: true}, IsTrusted: func(issues.Actor) bool { return true },
		Journal: Journal{Iterations: []Iteration{{Outcome: &Outcome{Status: StatusNeedsHuman}}}},
		Issue:   &issues.Issue{Author: user, Comments: []issues.Comment{comment}},
		Pull: &issues.Pull{
			Number: 3, State: issues.PullOpen, HeadCommit: "a", BaseCommit: "b", HasConflicts: true,
			Comments: []issues.Comment{comment}, Reviews: []issues.Review{{Comment: comment}},
			Threads: []issues.ReviewThread{{Comments: []issues.Comment{comment}}}, BaseChecks: []issues.Check{lint},
			Checks: []issues.Check{lint, {Workflow: "CI", Name: "test", State: issues.CheckFailed}, {State: issues.CheckAwaitingApproval}},
		},
	}
	plan := NewPlanFile("PLAN.md", "# Remove dead code\n\nAll of it.")
	issueApproval, _ := s.FindApproval()
	planApproval, _ := Snapshot{PlanFile: &plan}.FindApproval()
	ids := []string{issueApproval.ID, planApproval.ID, string(plan.Key())}
	for _, f := range s.listUnhandledFeedback() {
		ids = append(ids, f.ID)
	}
	for _, notice := range s.listPendingNotices() {
		ids = append(ids, notice.ID)
	}
	const expected = "author c01ecdb0c8eb plan-remove-dead-code-ef9b answer-7 review-7 comment-7 thread-7 " +
		"ci-599864c505a8 conflict-fb8e20fc2e4c 3-base-60c38beaeeb9 3-no-ci"
	if got := strings.Join(ids, " "); got != expected {
		t.Errorf("IDs = %q; expected %q", got, expected)
	}
}
