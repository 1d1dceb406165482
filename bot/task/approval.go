package task

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/afk/afk/issues"
)

// Approval is the event that authorizes afk to work on a task.
type Approval struct {
	ID       string // changes whenever a user with write access labels the issue or edits the plan file
	Approver issues.Actor
	At       time.Time
}

// authorApprovalID is the Approval.ID of an unlabelled issue whose author has write access.
const authorApprovalID = "author"

// FindApproval returns the task's approval, or an error that explains why it has none.
func (s Snapshot) FindApproval() (Approval, error) {
	latest := s.Journal.LatestIteration()
	switch {
	case s.PlanFile == nil:
	case latest != nil && s.Journal.PlanFile != nil && *s.PlanFile == *s.Journal.PlanFile: // redaction for the journal is not an edit
		return Approval{ID: latest.ApprovalID, At: s.Now}, nil
	default:
		return Approval{ID: s.PlanFile.hashContent(), At: s.Now}, nil
	}
	// An approval in the journal was checked when it was recorded.
	isRecorded := func(id string) bool { return latest != nil && latest.ApprovalID == id }
	labeling := s.findLatestLabeling()
	labelled := labeling != nil && s.Issue.Labels.Has(s.Policy.Label)
	switch {
	case labelled && (isRecorded(labeling.ID) || s.IsTrusted(labeling.Actor)):
		return Approval{ID: labeling.ID, Approver: labeling.Actor, At: labeling.CreatedAt}, nil
	case isRecorded(authorApprovalID) || (s.Policy.IncludeUnlabeled || s.Policy.IsExplicitTask) && s.IsTrusted(s.Issue.Author):
		return Approval{ID: authorApprovalID, Approver: s.Issue.Author, At: s.Issue.CreatedAt}, nil
	case labelled:
		return Approval{}, fmt.Errorf("%s labelled it without write access; a user with write access must remove the label and add it again", labeling.Actor)
	}
	return Approval{}, fmt.Errorf("no user with write access has labelled it %s", s.Policy.Label)
}

// findLatestLabeling returns the last event that applied Policy.Label, or nil.
func (s Snapshot) findLatestLabeling() *issues.LabelEvent {
	return findLast(s.Issue.LabelEvents, func(e issues.LabelEvent) bool { return strings.EqualFold(e.Label, s.Policy.Label) })
}

// isApprovalRenewed reports whether approval is newer than the last concluded iteration and its resolution.
func (s Snapshot) isApprovalRenewed(approval Approval) bool {
	last := s.Journal.LastConcludedIteration()
	return approval.ID != authorApprovalID && approval.ID != last.ApprovalID && (last.Resolution == nil || !approval.At.Before(last.Resolution.At))
}

// IssueText is a task's title and body as they were approved.
type IssueText struct{ Title, Body UntrustedText }

var errApprovedTextDeleted = errors.New("the approved text was deleted from its edit history; a user with write access must review the current text and label it again")

// ApprovedText returns the text that an agent may read. It is empty if the task is not approved.
func (s Snapshot) ApprovedText() IssueText {
	if s.Issue == nil && s.PlanFile == nil {
		return IssueText{}
	}
	approval, err := s.FindApproval()
	if err != nil {
		return IssueText{}
	}
	text, _ := s.findApprovedText(approval)
	return text
}

// findApprovedText returns the text at the time of approval, plus later edits up to
// the first untrusted one: any edit after that could preserve the untrusted text.
func (s Snapshot) findApprovedText(approval Approval) (IssueText, error) {
	if s.PlanFile != nil {
		return IssueText{UntrustedText(s.PlanFile.Title), UntrustedText(s.PlanFile.Body)}, nil
	}
	// GitHub timestamps have one-second resolution, so an edit in the same second as the label counts as later.
	isUnapproved := func(by issues.Actor, at time.Time) bool { return !at.Before(approval.At) && !s.IsTrusted(by) }
	text := IssueText{UntrustedText(s.Issue.Title), UntrustedText(s.Issue.Body)}
	for _, rename := range s.Issue.RenameEvents {
		if isUnapproved(rename.Actor, rename.CreatedAt) {
			text.Title = UntrustedText(rename.PreviousTitle)
			break
		}
	}
	for i, revision := range s.Issue.BodyRevisions {
		if i > 0 && isUnapproved(revision.Editor, revision.EditedAt) {
			approved := s.Issue.BodyRevisions[i-1]
			if approved.Deleted {
				return IssueText{}, errApprovedTextDeleted
			}
			text.Body = UntrustedText(approved.Body)
			break
		}
	}
	return text, nil
}
