package local

import (
	"time"

	"github.com/afk/afk/bot/task"
)

// taskRecord is a task's progress in this work tree. It guarantees that a loop
// terminates, whatever the agent did or failed to do on GitHub.
type taskRecord struct {
	ApprovalID     string      `json:"approval"`
	IterationCount int         `json:"times"`
	Status         task.Status `json:"status"`
	UpdatedAt      time.Time   `json:"at"`
}

// TaskCandidate is a task that the queue proposes.
type TaskCandidate struct {
	Key                  task.Key
	ApprovalID           string    // a new ID restarts the task
	LastTrustedCommentAt time.Time // the last comment by a user with write access
}

// LoadTaskFilter returns a function that gives the reason to skip a candidate, or "" to accept it.
func (c Clone) LoadTaskFilter() (getSkipReason func(TaskCandidate) string, err error) {
	s, err := c.readState()
	return func(candidate TaskCandidate) string {
		t := s.Tasks[candidate.Key]
		switch {
		case t.ApprovalID != candidate.ApprovalID:
			return ""
		case t.IterationCount > task.MaxContinuations:
			return "it has had six iterations in this work tree; to continue, label it again or edit its plan file"
		case candidate.LastTrustedCommentAt.After(t.UpdatedAt):
			return ""
		}
		return map[task.Status]string{
			statusCompleted: "it was completed here", task.StatusFailed: "the agent gave up on it here", task.StatusNeedsHuman: "it needs a reply from a user with write access",
		}[t.Status]
	}, err
}

// StartTask begins a flow for a task. It returns the previous flow's remaining work, if that flow had the same task.
func (c Clone) StartTask(candidate TaskCandidate) (remaining task.UntrustedText, err error) {
	err = c.updateState(func(s *workTreeState) error {
		t := s.Tasks[candidate.Key]
		if t.ApprovalID != candidate.ApprovalID {
			t = taskRecord{ApprovalID: candidate.ApprovalID}
		}
		if s.Flow != nil && s.Flow.Task == candidate.Key {
			remaining = s.Flow.Report.FinalCall.RemainingWork
		}
		if s.Tasks == nil {
			s.Tasks = map[task.Key]taskRecord{}
		}
		s.Tasks[candidate.Key] = taskRecord{ApprovalID: candidate.ApprovalID, IterationCount: t.IterationCount + 1, Status: statusInProgress, UpdatedAt: nowUTC()}
		c.beginFlow(s, candidate.Key)
		return nil
	})
	return remaining, err
}
