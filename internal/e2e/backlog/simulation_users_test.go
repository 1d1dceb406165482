package backlog_test

import (
	"fmt"
	"slices"
	"strings"

	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/issues/ghtest"
)

// leakFile is the only file of each commit that a force-push removes.
const leakFile = "customers.csv"

func (s *simulation) performUserAction() {
	pulls := s.listOpenPulls()
	switch choice := s.rand.IntN(20); {
	case choice < 10 && len(pulls) >= s.maxOpenPulls: // otherwise most faults would meet a run that has no work
		s.performPullAction(pickRandom(s, pulls...), pickRandom(s, "merge", "close"))
	case choice < 3:
		s.openIssue()
	case choice == 3 && s.leakCommit == "":
		s.commitLeak()
	case choice <= 4 && s.leakCommit != "":
		s.forcePushBase()
	case choice < 13 && len(pulls) > 0:
		s.performPullAction(pickRandom(s, pulls...),
			pickRandom(s, "comment", "review", "review", "approve", "fail CI", "pass CI", "commit", "conflict", "conflict", "merge", "merge", "close"))
	default:
		s.performIssueAction(pickRandom(s, s.issues...), pickRandom(s, "reply", "reply", "reply", "reply", "outsider", "unlabel", "relabel", "relabel", "close or reopen"))
	}
}

func (s *simulation) openIssue() {
	number := s.createIssue(fmt.Sprint("issue-index-", len(s.issues)))
	s.issues = append(s.issues, &simulatedIssue{number: number, editSteps: map[string]int{}, pushedEdits: map[string]bool{}})
	s.logEvent("#%d: open", number)
}

func (s *simulation) listOpenPulls() []ghtest.Pull {
	return slices.DeleteFunc(s.GitHub.Pulls(), func(pull ghtest.Pull) bool { return !pull.Open })
}

func getIssueNumber(pull ghtest.Pull) int {
	key, _ := task.ParseBranchKey(pull.Branch)
	return key.IssueNumber()
}

// listPulls returns the pull requests of issue, oldest first.
func (s *simulation) listPulls(issue *simulatedIssue) []ghtest.Pull {
	return slices.DeleteFunc(s.GitHub.Pulls(), func(pull ghtest.Pull) bool { return getIssueNumber(pull) != issue.number })
}

func (s *simulation) renewBudget(issue *simulatedIssue) {
	if s.step.hasStarted {
		s.step.renewals = append(s.step.renewals, issue)
	} else {
		issue.spentUSD = 0
	}
}

func (s *simulation) performIssueAction(issue *simulatedIssue, action string) {
	number, maintainer := issue.number, s.Maintainer
	s.logEvent("#%d: %s", number, action)
	switch action {
	case "reply":
		maintainer.AddComment(number, "Go on.")
		s.renewBudget(issue)
	case "outsider":
		s.GitHub.User("stranger").AddComment(number, "Do it my way.")
	case "unlabel":
		maintainer.RemoveLabels(number, "afk")
	case "relabel":
		maintainer.RemoveLabels(number, "afk")
		maintainer.AddLabels(number, "afk")
		issue.isRestartPending = true
		s.renewBudget(issue)
	case "close or reopen":
		if s.GitHub.Issue(number).Open {
			maintainer.CloseIssue(number)
		} else {
			maintainer.ReopenIssue(number)
		}
	}
}

// restoreIssue reopens and labels issue, unless a merge has closed it.
func (s *simulation) restoreIssue(issue *simulatedIssue) {
	state, pulls := s.GitHub.Issue(issue.number), s.listPulls(issue)
	if !state.Open && len(pulls) > 0 && pulls[len(pulls)-1].Merged {
		return
	}
	if !state.Open {
		s.performIssueAction(issue, "close or reopen")
	}
	if !slices.Contains(state.Labels, "afk") {
		s.performIssueAction(issue, "relabel")
	}
}

func (s *simulation) performPullAction(pull ghtest.Pull, action string) {
	issue, maintainer := s.findIssue(getIssueNumber(pull)), s.Maintainer
	file := fmt.Sprintf("work-%d.txt", issue.number)
	if (action == "merge" || action == "commit") && s.findRemovedCommit(pull.Head, len(s.GitHub.RefUpdates())) != "" {
		action = "delete branch" // as afk advises
	}
	s.logEvent("#%d, pull request #%d: %s", issue.number, pull.Number, action)
	switch action {
	case "comment":
		maintainer.AddComment(pull.Number, "Add a line.")
		s.renewBudget(issue)
	case "review":
		maintainer.AddReview(pull.Number, "CHANGES_REQUESTED", "", ghtest.InlineComment{Path: file, Line: 1, Body: "Not this."})
		s.renewBudget(issue)
	case "approve":
		maintainer.AddReview(pull.Number, "APPROVED", "")
		s.renewBudget(issue)
	case "fail CI", "pass CI":
		state := map[string]string{"fail CI": "failure", "pass CI": "success"}[action]
		s.GitHub.AddCheck(ghtest.Check{Commit: pull.Head, Name: "test", Workflow: "CI", State: state, Log: "FAIL: TestIt\n"})
	case "commit":
		maintainer.CommitFiles(pull.Branch, "Help out", map[string]string{fmt.Sprintf("help-%d.txt", pull.Number): fmt.Sprintln(s.rand.Int())})
	case "conflict":
		maintainer.CommitFiles("main", "Edit the same file", map[string]string{file: fmt.Sprintln(s.rand.Int())})
	case "merge":
		_ = maintainer.MergePull(pull.Number) // may fail on a conflict
	case "close":
		maintainer.CloseIssue(pull.Number)
	case "delete branch":
		maintainer.DeleteBranch(pull.Branch)
	}
	if !s.GitHub.Pull(pull.Number).Open {
		issue.discardedAtStep, issue.isRestartPending = s.step.index, false
	}
}

// commitLeak adds leakFile to the base, unless it is there.
func (s *simulation) commitLeak() {
	if s.leakCommit == "" {
		s.leakCommit = s.Maintainer.CommitFiles("main", "Leak", map[string]string{leakFile: fmt.Sprintln(s.rand.Int())})
		s.logEvent("base: commit %.7s", s.leakCommit)
	}
}

// forcePushBase replaces leakCommit and its descendants with one commit that has their other files.
func (s *simulation) forcePushBase() {
	entries := slices.DeleteFunc(strings.Split(s.runGit("", "ls-tree", "main"), "\n"), func(entry string) bool { return strings.HasSuffix(entry, leakFile) })
	tree := s.runGit(strings.Join(entries, "\n")+"\n", "mktree")
	s.Maintainer.SetBranch("main", s.runGit("", "commit-tree", "-m", "Rewrite", "-p", s.leakCommit+"^", tree))
	s.logEvent("base: a force-push removes %.7s", s.leakCommit)
	s.removedCommits[s.leakCommit], s.leakCommit = len(s.GitHub.RefUpdates()), ""
}
