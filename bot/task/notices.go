package task

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/afk/afk/issues"
)

// ciStartTimeout is the time after a push at which afk reports that CI has not started.
const ciStartTimeout = 30 * time.Minute

// listPendingNotices returns the one-time notices not yet posted on the open pull request.
func (s Snapshot) listPendingNotices() []Notify {
	var notices []Notify
	addNotice := func(topic, text string, checks ...issues.Check) {
		notice := Notify{ID: fmt.Sprintf("%d-%s", s.Pull.Number, topic), Text: text}
		for _, check := range checks {
			notice.CheckNames = append(notice.CheckNames, UntrustedText(check.Name))
		}
		if !slices.Contains(s.Journal.PostedNoticeIDs, notice.ID) {
			notices = append(notices, notice)
		}
	}
	if unreported, ids := s.listUnreportedBaseFailures(); len(unreported) > 0 {
		addNotice("base"+ids, "These checks also fail on the base branch, so afk will not try to fix them here.", unreported...)
	}
	const useApp = "or set `app-id` and `app-private-key` so that CI starts automatically."
	switch awaiting := s.filterChecks(s.Pull.Checks, issues.CheckAwaitingApproval); {
	case s.Pull.ChecksHiddenReason != "":
		addNotice("hidden", s.Pull.ChecksHiddenReason+". Until then, afk cannot fix CI failures.")
	case len(awaiting) > 0:
		addNotice("no-ci", "CI is waiting for approval from a user with write access, because this pull request was made with the job's token. Approve the runs, "+useApp, awaiting...)
	case s.isCIOverdue():
		addNotice("no-ci", "CI has not started 30 minutes after afk's push, so this pull request has no CI result. Close and reopen it to start CI, "+useApp)
	}
	if s.isBotRoundLimitReached() && slices.ContainsFunc(s.listReviewFeedback(), Feedback.isFromBot) {
		addNotice("bots", fmt.Sprintf("afk has answered %d rounds of review by bots, which is the limit. It still answers users with write access.", MaxFeedbackRounds))
	}
	return notices
}

// listUnreportedBaseFailures returns the checks that also fail on the base branch and are in no posted notice.
// They share one notice, since a broken base branch may fail a whole job matrix.
func (s Snapshot) listUnreportedBaseFailures() (unreported []issues.Check, ids string) {
	var postedIDs strings.Builder
	for _, id := range s.Journal.PostedNoticeIDs {
		if strings.HasPrefix(id, fmt.Sprint(s.Pull.Number, "-base")) {
			postedIDs.WriteString(id)
		}
	}
	for _, check := range s.filterChecks(s.Pull.Checks, issues.CheckFailed) {
		if id := "-" + computeShortHash(check.Workflow+check.Name); s.failsOnBase(check) && !strings.Contains(postedIDs.String()+ids, id) {
			unreported, ids = append(unreported, check), ids+id
		}
	}
	return unreported, ids
}

// isCIOverdue reports whether ciStartTimeout passed since afk's push with no check started. Both timestamps are GitHub's.
func (s Snapshot) isCIOverdue() bool {
	// Scheduled and issue-triggered jobs also appear on the base branch's tip, but never run on a pull request.
	isCI := func(check issues.Check) bool {
		return slices.Contains([]string{"", "push", "merge_group", "pull_request"}, check.Event)
	}
	pushed := s.Journal.findLastPushedOutcome()
	return slices.ContainsFunc(s.filterChecks(s.Pull.BaseChecks), isCI) && len(s.filterChecks(s.Pull.Checks)) == 0 && !s.Pull.HasConflicts &&
		pushed.Commit == s.Pull.HeadCommit && s.Pull.FetchedAt.Sub(pushed.PushedAt) >= ciStartTimeout
}
