package task

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/afk/afk/issues"
)

// buildIssueHistory applies actions of the form "login verb" to an issue, one second apart. Only "maintainer"
// is trusted. An edit or rename sets the text to the action's 1-based index; the original text is "0".
func buildIssueHistory(author string, actions ...string) Snapshot {
	at := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	issue := &issues.Issue{Title: "0", Body: "0", Author: issues.Actor{Login: author}, CreatedAt: at, Open: true}
	for i, action := range actions {
		login, verb, _ := strings.Cut(action, " ")
		by, text := issues.Actor{Login: login}, strconv.Itoa(i+1)
		verb, sameSecond := strings.CutSuffix(verb, " at once")
		if !sameSecond {
			at = at.Add(time.Second)
		}
		switch verb {
		case "labels":
			issue.Labels, issue.LabelEvents = issues.Labels{"AFK"}, append(issue.LabelEvents, issues.LabelEvent{ID: text, Label: "AFK", Actor: by, CreatedAt: at})
		case "unlabels":
			issue.Labels = nil
		case "renames":
			issue.Title, issue.RenameEvents = text, append(issue.RenameEvents, issues.RenameEvent{PreviousTitle: issue.Title, Actor: by, CreatedAt: at})
		case "edits":
			if issue.BodyRevisions == nil {
				issue.BodyRevisions = []issues.BodyRevision{{Body: issue.Body, Editor: issue.Author, EditedAt: issue.CreatedAt}}
			}
			issue.Body, issue.BodyRevisions = text, append(issue.BodyRevisions, issues.BodyRevision{Body: text, Editor: by, EditedAt: at})
		}
	}
	return Snapshot{Issue: issue, Policy: SelectionPolicy{Label: "afk"}, IsTrusted: func(a issues.Actor) bool { return a.Login == "maintainer" }}
}

func TestApprovedText(t *testing.T) {
	for actions, expected := range map[string]IssueText{
		"":                                       {},
		"outsider labels":                        {},
		"maintainer labels, maintainer unlabels": {},
		"maintainer labels, outsider unlabels, outsider labels":   {},
		"outsider edits, outsider renames, maintainer labels":     {"2", "1"},
		"maintainer labels, outsider edits, outsider renames":     {"0", "0"},
		"maintainer labels, outsider edits at once":               {"0", "0"},
		"maintainer labels, maintainer edits, outsider edits":     {"0", "2"},
		"maintainer labels, outsider edits, maintainer edits":     {"0", "0"},
		"maintainer labels, outsider renames, maintainer renames": {"0", "0"},
		"maintainer labels, outsider edits, maintainer labels":    {"0", "2"},
		"maintainer labels, outsider renames, maintainer edits":   {"0", "3"},
		"maintainer labels, maintainer renames, outsider renames": {"2", "0"},
		"outsider edits, maintainer labels, outsider edits":       {"0", "1"},
	} {
		if got := buildIssueHistory("outsider", strings.Split(actions, ", ")...).ApprovedText(); got != expected {
			t.Errorf("ApprovedText() after %q = %v; expected %v", actions, got, expected)
		}
	}
}

func TestApprovedTextWithoutLabelRequiresTrustedAuthor(t *testing.T) {
	for author, expected := range map[string]IssueText{"maintainer": {"0", "1"}, "outsider": {}} {
		for _, policy := range []SelectionPolicy{{Label: "afk", IncludeUnlabeled: true}, {Label: "afk", IsExplicitTask: true}} {
			s := buildIssueHistory(author, "maintainer edits", "outsider edits", "outsider renames")
			if s.Policy = policy; s.ApprovedText() != expected {
				t.Errorf("ApprovedText(author=%s, %+v) = %v; expected %v", author, policy, s.ApprovedText(), expected)
			}
		}
	}
}

func TestApprovedTextIsEmptyForDeletedRevision(t *testing.T) {
	s := buildIssueHistory("outsider", "outsider edits", "maintainer labels", "outsider edits")
	s.Issue.BodyRevisions[1] = issues.BodyRevision{Deleted: true, EditedAt: s.Issue.BodyRevisions[1].EditedAt}
	if got := s.ApprovedText(); got != (IssueText{}) {
		t.Errorf("ApprovedText() = %v; expected empty text", got)
	}
}

func TestApprovedTextIgnoresEditsAfterUntrustedEdit(t *testing.T) {
	actions := []string{"nobody acts", "maintainer edits", "maintainer renames", "outsider edits", "outsider renames"}
	for _, before := range actions {
		for _, correction := range actions[:3] {
			approved := []string{before, "maintainer labels", correction}
			issue := buildIssueHistory("outsider", approved...).Issue
			for _, after := range actions {
				all := slices.Concat(approved, []string{"outsider edits", "outsider renames", after})
				if got := buildIssueHistory("outsider", all...).ApprovedText(); got != (IssueText{UntrustedText(issue.Title), UntrustedText(issue.Body)}) {
					t.Errorf("ApprovedText() after %q = %v; expected {%s %s}", all, got, issue.Title, issue.Body)
				}
			}
		}
	}
}

func TestFindApprovalIgnoresPlanFileRedaction(t *testing.T) {
	given, recorded := NewPlanFile("a.md", "# Rotate\nthe key abc"), NewPlanFile("a.md", "# Rotate\nthe key ***")
	first, _ := Snapshot{PlanFile: &given}.FindApproval()
	journal := Journal{PlanFile: &recorded, Iterations: []Iteration{{ApprovalID: first.ID}}}
	edited := NewPlanFile("a.md", "# Rotate\nboth keys")

	for plan, same := range map[*PlanFile]bool{&given: true, &recorded: true, &edited: false} {
		if now, _ := (Snapshot{PlanFile: plan, Journal: journal}).FindApproval(); (now.ID == first.ID) != same {
			t.Errorf("FindApproval(%q).ID = %s; expected equality with %s to be %v", plan.Body, now.ID, first.ID, same)
		}
	}
}
