package backlog_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

// chargeModelCall records a call that the model serves. An agent's calls are sequential, so none may start once its
// issue's budget is spent. The daily budget also allows for the last call of each other concurrent job.
func (s *simulation) chargeModelCall(issue *simulatedIssue) {
	now := s.GitHub.Now()
	s.calls = slices.DeleteFunc(s.calls, func(at time.Time) bool { return now.Sub(at) >= day })
	if issue.spentUSD >= issueBudgetUSD {
		s.reportViolation("#%d: a call started after $%.2f; max-budget-usd is %d", issue.number, issue.spentUSD, issueBudgetUSD)
	}
	if spentUSD := float64(len(s.calls)) * callUSD; spentUSD >= dailyBudgetUSD+(maxParallel-1)*callUSD {
		s.reportViolation("#%d: a call started after $%.2f in 24 hours; daily-budget-usd is %d", issue.number, spentUSD, dailyBudgetUSD)
	}
	issue.spentUSD, s.calls = issue.spentUSD+callUSD, append(s.calls, now)
	s.step.lastCallIssue = issue
}

// exemptCallInFlight removes the last call of a job that could not record its final cost from both budgets.
func (s *simulation) exemptCallInFlight() {
	if issue := s.step.lastCallIssue; issue != nil && (s.step.wasSignalled || s.ledger.Leases[task.IssueKey(issue.number)].BudgetUSD > 0) {
		issue.spentUSD, s.calls = issue.spentUSD-callUSD, s.calls[:len(s.calls)-1]
	}
}

// checkRefUpdates checks each of afk's ref updates since the previous call.
func (s *simulation) checkRefUpdates() {
	updates := s.GitHub.RefUpdates()
	for ; s.checkedUpdateCount < len(updates); s.checkedUpdateCount++ {
		update := updates[s.checkedUpdateCount]
		key, isJournal := strings.CutPrefix(update.Ref, "refs/afk/tasks/")
		switch {
		case update.New == "" || !strings.HasSuffix(update.Actor, "[bot]") || update.Ref == "refs/afk/memory":
		case update.Ref == ledgerRef:
			s.checkLedger(readJSON[task.Ledger](s.backlogFixture, update.New, "ledger.json"))
		case isJournal:
			s.findIssue(task.Key(key).IssueNumber()).mayBeFailing = true
		default:
			s.checkPushedWork(update)
		}
	}
}

// checkPushedWork records the edits in a commit of project files, and asserts that it restores nothing that was removed.
func (s *simulation) checkPushedWork(update ghtest.RefUpdate) {
	files := s.listFiles(update.New)
	s.logEvent("afk pushed %.7s to %s", update.New, update.Ref)
	if commit := s.findRemovedCommit(update.New, s.checkedUpdateCount); commit != "" {
		s.reportViolation("%s restored the removed commit %.7s", update.Ref, commit)
	}
	for commit, updateCount := range s.removedCommits {
		if updateCount <= s.checkedUpdateCount && slices.Contains(files, leakFile) &&
			s.runGit("", "rev-parse", commit+":"+leakFile) == s.runGit("", "rev-parse", update.New+":"+leakFile) {
			s.reportViolation("%s restored %s of the removed commit %.7s", update.Ref, leakFile, commit)
		}
	}
	for _, issue := range s.issues {
		for _, file := range files {
			if _, isEdit := issue.editSteps[file]; isEdit {
				issue.pushedEdits[file] = true
			}
		}
	}
}

// findRemovedCommit returns an ancestor of revision that was removed within the first updateCount ref updates, or "".
func (s *simulation) findRemovedCommit(revision string, updateCount int) string {
	for commit := range strings.FieldsSeq(s.runGit("", "rev-list", revision)) {
		if removedAt, isRemoved := s.removedCommits[commit]; isRemoved && removedAt <= updateCount {
			return commit
		}
	}
	return ""
}

func (s *simulation) listFiles(revision string) []string {
	return strings.Fields(s.runGit("", "ls-tree", "--name-only", revision))
}

// listRequiredEdits returns the files that afk has pushed for issue, and that nobody has discarded.
func (issue *simulatedIssue) listRequiredEdits() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(issue.pushedEdits)), func(file string) bool { return issue.editSteps[file] <= issue.discardedAtStep })
}

// assertEditsRetained asserts that each required edit is at the tip of a work branch or of a saved ref.
func (s *simulation) assertEditsRetained() {
	var retained string
	if tips := strings.Fields(s.runGit("", "for-each-ref", "--format=%(tree)", "refs/afk/saved", "refs/heads/afk")); len(tips) > 0 {
		retained = s.runGit("", append([]string{"show"}, tips...)...) // lists each tree's files
	}
	for _, issue := range s.issues {
		for _, file := range issue.listRequiredEdits() {
			if !strings.Contains(retained, file) {
				s.reportViolation("#%d: %s was pushed, and is no longer on any ref", issue.number, file)
				delete(issue.pushedEdits, file)
			}
		}
	}
}

// checkLedger asserts that a new version of the ledger is within the limits, and takes no lease from a running job.
func (s *simulation) checkLedger(ledger task.Ledger) {
	activeCount, hasNewSlot := 0, false
	for key, lease := range ledger.Leases {
		if lease.BudgetUSD > 0 {
			activeCount, hasNewSlot = activeCount+1, hasNewSlot || !slices.Contains(s.ledger.PullSlots, key)
		}
	}
	if activeCount > maxParallel || hasNewSlot && len(ledger.PullSlots) > s.maxOpenPulls {
		s.reportViolation("the ledger exceeds max-parallel or max-open-prs: %+v", ledger)
	}
	for key, lease := range s.ledger.Leases {
		wasRunning := slices.ContainsFunc(s.step.jobs, func(job *harness.JobRun) bool { return job.RunID == lease.Run.ID })
		hasOutcome := func(it task.Iteration) bool { return it.ID == lease.ID && it.Outcome != nil }
		if wasRunning && lease.BudgetUSD > 0 && ledger.Leases[key].ID != lease.ID && !slices.ContainsFunc(s.readIterations(key.IssueNumber()), hasOutcome) {
			s.reportViolation("the lease on #%s was taken from a running job: %+v", key, lease)
		}
	}
	s.ledger = ledger
}

func (s *simulation) readIterations(number int) []task.Iteration {
	return readJSON[task.Journal](s.backlogFixture, fmt.Sprint("refs/afk/tasks/", number), "journal.json").Iterations
}

func (s *simulation) assertFinalState() {
	if pullCount, slots := len(s.listOpenPulls()), s.readLedger().PullSlots; pullCount != len(slots) {
		s.reportViolation("%d open pull requests, pull slots = %v; expected one slot each", pullCount, slots)
	}
	s.assertNoDuplicateComments()
	for _, issue := range s.issues {
		s.assertSingleResult(issue)
		s.assertIterationsTriggered(issue.number)
	}
}

// assertSingleResult asserts that issue has ended in exactly one pull request, question or failure report.
func (s *simulation) assertSingleResult(issue *simulatedIssue) {
	state, pulls := s.GitHub.Issue(issue.number), s.listPulls(issue)
	labels := slices.DeleteFunc(state.Labels, func(label string) bool { return !slices.Contains(task.ListStateLabels(), label) })
	openPulls := slices.DeleteFunc(slices.Clone(pulls), func(pull ghtest.Pull) bool { return !pull.Open })
	var isValid bool
	switch strings.Join(labels, " ") {
	case task.LabelReview:
		if isValid = len(openPulls) == 1; isValid {
			files := s.listFiles(openPulls[0].Head)
			if missing := slices.DeleteFunc(issue.listRequiredEdits(), func(file string) bool { return slices.Contains(files, file) }); len(missing) > 0 {
				s.reportViolation("#%d: pull request #%d lacks %v", issue.number, openPulls[0].Number, missing)
			}
		}
	case task.LabelNeedsHuman, task.LabelFailed:
		isValid = len(openPulls) <= 1 && len(s.listMarkedComments(issue.number, "log")) > 0
	case "": // a maintainer has merged or closed its pull request
		isValid = len(pulls) > 0 && len(openPulls) == 0 && (!state.Open || !issue.isRestartPending)
	}
	s.logEvent("#%d ends with labels %v, %d pull requests, %d open", issue.number, labels, len(pulls), len(openPulls))
	if !isValid {
		s.reportViolation("#%d did not end in exactly one pull request, question or report", issue.number)
	}
}

// assertIterationsTriggered asserts that each trigger produced at most one concluded iteration, and that each has one log comment.
func (s *simulation) assertIterationsTriggered(number int) {
	var previous task.Iteration
	answered := map[string]bool{}
	for _, it := range s.readIterations(number) {
		if !it.IsConcluded() {
			continue
		}
		if len(it.Attempts) > 0 && len(it.Feedback) == 0 && it.ApprovalID == previous.ApprovalID && previous.Outcome.Status != task.StatusPartial && !previous.Outcome.AnsweredOnly {
			s.reportViolation("#%d: iteration %s has no trigger", number, it.ID)
		}
		for _, feedback := range it.Feedback {
			if answered[feedback.ID] || feedback.Author.Login == "stranger" {
				s.reportViolation("#%d: iteration %s used repeated or untrusted feedback %+v", number, it.ID, feedback)
			}
			answered[feedback.ID] = true
		}
		previous = it
		if count := len(s.listMarkedComments(number, "log-"+it.ID)); count != 1 {
			s.reportViolation("#%d: iteration %s has %d log comments; expected 1", number, it.ID, count)
		}
	}
}

func (s *simulation) assertNoDuplicateComments() {
	var conversations [][]ghtest.Comment
	for _, issue := range s.GitHub.Issues() {
		conversations = append(conversations, issue.Comments)
	}
	for _, pull := range s.GitHub.Pulls() {
		conversations = append(conversations, pull.Comments)
		for _, thread := range pull.Threads {
			conversations = append(conversations, thread.Comments)
		}
	}
	for _, comments := range conversations {
		seen := map[string]bool{}
		for _, comment := range comments {
			if marker, _, _ := strings.Cut(comment.Body, "\n"); strings.HasPrefix(marker, "<!-- afk:") {
				if seen[marker] {
					s.reportViolation("%s was posted twice", marker)
				}
				seen[marker] = true
			}
		}
	}
}
