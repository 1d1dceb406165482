package bot

import (
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/journal"
	"github.com/afk/afk/bot/lease"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/workspace"
	"github.com/afk/afk/internal/bottest"
)

func TestRunRebasesSavedWorkOfClosedIssue(t *testing.T) {
	t.Parallel()
	f := bottest.New(t)
	root := f.Remote.BranchTip("main")
	removed := f.User.CommitFiles("main", "Leak", bottest.Files{"customers.csv": "ada\n"})
	closed, repo := f.GitHub.AddIssue("", "afk"), f.OpenRepository()
	closed.Open = false
	_, err := workspace.FetchBase(t.Context(), repo.Git, "main", git.DefaultFetchDepth)
	bottest.RequireNoError(t, err)
	commit, err := repo.Git.CreateCommit(t.Context(), bottest.WriteTree(t, repo.Git, repo.Git.ResolveTree(removed), bottest.Files{"a": "agent"}), "Work\n", removed)
	bottest.RequireNoError(t, err)
	s := bottest.NewSnapshot(closed)
	s.Journal.Iterations = []task.Iteration{{ID: "it", StartedAt: time.Now(), Reported: true}}
	held, err := lease.NewManager(lease.Config{}, f.GitHub, repo, bottest.NewConsole()).AcquireForMaintenance(t.Context(), "it", journal.Record{Journal: s.Journal})
	bottest.RequireNoError(t, err)
	defer held.Close()
	outcome := task.Outcome{Status: task.StatusWithdrawn, SavedRef: "refs/afk/saved/1/it", Base: task.BaseCommit{Branch: "main", Commit: removed}}
	s.Journal, err = held.SaveOutcome(s.Journal, outcome, git.RefUpdate{Ref: outcome.SavedRef, Commit: commit})
	bottest.RequireNoError(t, err)
	bottest.RequireNoError(t, held.Release(s))
	f.User.SetBranch("main", root)
	listRefs := func(filter string) []string {
		out, err := exec.Command("git", "--git-dir", f.Remote.GitDir(), "for-each-ref", "--format=%(refname)", filter).Output()
		bottest.RequireNoError(t, err)
		return strings.Fields(string(out))
	}
	runBot := func(environ ...string) *Bot {
		b, _ := newBot(t, f.GitHub, environ...)
		bottest.RequireNoError(t, b.Run(t.Context()).Err)
		return b
	}

	bottest.AssertEqual(t, "an empty queue creates a clone", runBot().Repository.Git != nil, false)

	f.GitHub.AddIssue("Blocked by #3", "afk")
	f.GitHub.AddIssue("")
	runBot("AFK_DRY_RUN=true")
	bottest.AssertEqual(t, "refs with the removed commit after a dry run", listRefs("--contains="+removed), []string{outcome.SavedRef})

	runBot()
	bottest.AssertEqual(t, "refs with the removed commit", listRefs("--contains="+removed), nil)
	bottest.AssertEqual(t, "saved ref count", len(listRefs(git.SavedRefPrefix)), 1)
}
