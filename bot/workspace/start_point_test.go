package workspace_test

import (
	"testing"

	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/workspace"
	"github.com/afk/afk/internal/bottest"
	"github.com/afk/afk/issues"
	"github.com/afk/afk/issues/ghtest"
)

func TestNewStartOptions(t *testing.T) {
	failed := task.Iteration{Outcome: &task.Outcome{Status: task.StatusFailed, Commit: "failed", Pushed: true}}
	closed := task.Iteration{Outcome: &task.Outcome{Status: task.StatusReady, Commit: "pushed", Pushed: true}, Resolution: &task.PullResolution{}}
	question := task.Iteration{Outcome: &task.Outcome{Status: task.StatusNeedsHuman}}
	saved := task.Iteration{Outcome: &task.Outcome{Status: task.StatusPartial, SavedRef: "ref"}}
	endedError := task.Iteration{Outcome: &task.Outcome{Status: task.StatusError, Pushed: true, PullEnded: true}}
	closedPull, openPull := &issues.Pull{State: issues.PullClosed, HeadCommit: "head"}, &issues.Pull{State: issues.PullOpen}
	for name, c := range map[string]struct {
		iterations []task.Iteration
		pull       *issues.Pull
		work       task.Work
		expected   workspace.StartOptions
	}{
		"new task":                    {},
		"merge conflict":              {work: task.Work{Feedback: []task.Feedback{{Kind: task.FeedbackMergeConflict}}}, expected: workspace.StartOptions{MergeBaseBranch: true}},
		"saved work":                  {iterations: []task.Iteration{saved}, expected: workspace.StartOptions{Saved: task.Checkpoint{Ref: "ref"}}},
		"saved work after a failure":  {iterations: []task.Iteration{failed, saved}, expected: workspace.StartOptions{Saved: task.Checkpoint{Ref: "ref"}}},
		"failure with an open pull":   {iterations: []task.Iteration{failed}, pull: openPull},
		"question after a failure":    {iterations: []task.Iteration{failed, question}, expected: workspace.StartOptions{RestartFromBase: true, AbandonedTip: "failed"}},
		"question after a close":      {iterations: []task.Iteration{closed, question}, pull: closedPull, expected: workspace.StartOptions{RestartFromBase: true, AbandonedTip: "head"}},
		"error before a close":        {iterations: []task.Iteration{closed, endedError, question}, pull: closedPull, expected: workspace.StartOptions{RestartFromBase: true, AbandonedTip: "head"}},
		"restart with a deleted pull": {iterations: []task.Iteration{closed}, work: task.Work{RestartFromBase: true}, expected: workspace.StartOptions{RestartFromBase: true}},
	} {
		s := task.Snapshot{Journal: task.Journal{Iterations: c.iterations}, Pull: c.pull}
		bottest.AssertEqual(t, name, workspace.NewStartOptions(s, c.work), c.expected)
	}
}

func TestFindStartPoint(t *testing.T) {
	t.Parallel()
	f := bottest.New(t)
	mergeBase, repo := f.Remote.BranchTip("main"), f.OpenRepository().Git
	f.User.SetBranch("afk/merged", mergeBase)
	tip := f.User.CommitFiles("afk/work", "Work", bottest.Files{"work": "1"})
	conflictingTip := f.User.CommitFiles("afk/conflict", "Work", bottest.Files{"a": "edited"})
	base := f.User.CommitFiles("main", "Other", bottest.Files{"a": ghtest.DeletedFile, "b": "other"})
	baseFiles, branchFiles := bottest.Files{"b": "other"}, bottest.Files{"a": "base", "work": "1"}
	for name, c := range map[string]struct {
		options            workspace.StartOptions
		files              bottest.Files
		mergeBase          string
		parents, conflicts []string
	}{
		"new branch":                {workspace.StartOptions{Branch: "afk/new"}, baseFiles, base, []string{base}, nil},
		"merged branch":             {workspace.StartOptions{Branch: "afk/merged"}, baseFiles, base, []string{base}, nil},
		"existing branch":           {workspace.StartOptions{Branch: "afk/work"}, branchFiles, mergeBase, []string{tip}, nil},
		"deleted saved ref":         {workspace.StartOptions{Branch: "afk/work", Saved: task.Checkpoint{Ref: "refs/afk/saved/1/x"}}, branchFiles, mergeBase, []string{tip}, nil},
		"restart":                   {workspace.StartOptions{Branch: "afk/work", RestartFromBase: true, AbandonedTip: tip}, baseFiles, base, []string{tip, base}, nil},
		"restart after user commit": {workspace.StartOptions{Branch: "afk/work", RestartFromBase: true, AbandonedTip: mergeBase}, branchFiles, mergeBase, []string{tip}, nil},
		"merge of the base":         {workspace.StartOptions{Branch: "afk/work", MergeBaseBranch: true}, bottest.Files{"b": "other", "work": "1"}, base, []string{tip, base}, nil},
		"file deleted on the base": {
			workspace.StartOptions{Branch: "afk/conflict", MergeBaseBranch: true}, bottest.Files{"a": "edited", "b": "other"}, base, []string{conflictingTip, base}, []string{"a"},
		},
	} {
		c.options.BaseBranch = "main"
		start, err := workspace.FindStartPoint(t.Context(), repo, c.options)

		bottest.RequireNoError(t, err)
		bottest.AssertEqual(t, name+": files", bottest.ReadTree(t, repo, start.Tree), c.files)
		bottest.AssertEqual(t, name+": tree of Head", repo.ResolveTree(start.Head), start.Tree)
		bottest.AssertEqual(t, name+": merge base", start.MergeBase, c.mergeBase)
		bottest.AssertEqual(t, name+": parents", start.Parents, c.parents)
		bottest.AssertEqual(t, name+": conflicts", start.Conflicts, c.conflicts)
	}
}

// The publish gate accepted the edit under its original path only.
func TestReappliedEditDoesNotFollowRename(t *testing.T) {
	t.Parallel()
	const content = "one\ntwo\nthree\nfour\nfive\n"
	f := bottest.New(t)
	repo, options := f.OpenRepository().Git, workspace.StartOptions{Branch: "afk/work", BaseBranch: "main"}
	f.User.CommitFiles("main", "Add", bottest.Files{"a": content})
	start, err := workspace.FindStartPoint(t.Context(), repo, options)
	bottest.RequireNoError(t, err)
	options.UnpushedCommit, err = repo.CreateCommit(t.Context(), bottest.WriteTree(t, repo, start.Tree, bottest.Files{"a": content + "edit\n"}), "Edit\n", start.Parents...)
	bottest.RequireNoError(t, err)
	f.User.CommitFiles("afk/work", "Rename", bottest.Files{"a": ghtest.DeletedFile, "protected": content})

	start, err = workspace.FindStartPoint(t.Context(), repo, options)

	bottest.RequireNoError(t, err)
	bottest.AssertEqual(t, "files", bottest.ReadTree(t, repo, start.Tree), bottest.Files{"a": content + "edit\n", "protected": content})
	bottest.AssertEqual(t, "conflicts", start.Conflicts, []string{"a"})
}
