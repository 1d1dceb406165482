// Package bottest supports the unit tests of bot's packages with an in-memory GitHub API and a local git server.
package bottest

import (
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/afk/afk/bot/console"
	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/repository"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/issues"
	"github.com/afk/afk/issues/ghtest"
)

// Files maps paths to contents.
type Files = map[string]string

// Fixture is a repository whose main branch has one commit, with the file "a".
type Fixture struct {
	GitHub *GitHub
	Remote *ghtest.Server // serves git only
	User   ghtest.User    // pushes to Remote

	t *testing.T
}

// New starts the git server for the duration of the test.
func New(t *testing.T) *Fixture {
	t.Helper()
	server, err := ghtest.Start(ghtest.Config{})
	RequireNoError(t, err)
	t.Cleanup(func() { server.Close() })
	f := &Fixture{GitHub: NewGitHub(), Remote: server, User: server.User(Maintainer.Login).GrantRole("write"), t: t}
	f.GitHub.url, f.GitHub.token = strings.TrimSuffix(server.CloneURL(), ".git"), server.Token
	f.User.CommitFiles("main", "Start", Files{"a": "base"})
	return f
}

// OpenRepository returns a new clone, as each job has.
func (f *Fixture) OpenRepository() *repository.Handle {
	f.t.Helper()
	handle := repository.New(repository.Config{TempDir: f.t.TempDir(), Environ: GetEnviron()}, f.GitHub)
	f.t.Cleanup(handle.Close)
	RequireNoError(f.t, handle.Open(f.t.Context()))
	return handle
}

// GetEnviron returns the environment that git needs.
func GetEnviron() []string { return []string{"PATH=" + os.Getenv("PATH")} }

// NewConsole returns a console that discards its output.
func NewConsole() *console.Console { return console.New(io.Discard, console.Style{}) }

// NewSnapshot returns a snapshot of issue with an empty journal, for the label "afk".
func NewSnapshot(issue *issues.Issue) task.Snapshot {
	key := task.IssueKey(issue.Number)
	return task.Snapshot{
		Policy: task.SelectionPolicy{Label: "afk"}, Issue: new(*issue), IsTrusted: func(actor issues.Actor) bool { return actor == Maintainer },
		Journal: task.Journal{Task: key, Title: task.UntrustedText(issue.Title), Branch: key.BuildBranchName(issue.Title), BaseBranch: "main"},
	}
}

// WriteTree returns tree with files added or replaced.
func WriteTree(t *testing.T, repo *git.Repo, tree string, files Files) string {
	t.Helper()
	var entries []git.TreeEntry
	for _, path := range slices.Sorted(maps.Keys(files)) {
		id, err := repo.WriteBlob(t.Context(), strings.NewReader(files[path]))
		RequireNoError(t, err)
		entries = append(entries, git.TreeEntry{Path: path, Mode: "100644", ID: id})
	}
	tree, err := repo.UpdateTree(t.Context(), tree, entries)
	RequireNoError(t, err)
	return tree
}

// ReadTree returns the files of a tree or commit.
func ReadTree(t *testing.T, repo *git.Repo, tree string) Files {
	t.Helper()
	paths, err := repo.ListPaths(t.Context(), tree)
	RequireNoError(t, err)
	files := Files{}
	for _, path := range paths {
		content, err := repo.ReadObject(tree + ":" + path)
		RequireNoError(t, err)
		files[path] = string(content)
	}
	return files
}

// RequireNoError fails the test immediately unless err is nil.
func RequireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// AssertEqual asserts that got deeply equals expected. Nil and empty collections are equal.
func AssertEqual[T any](t *testing.T, description string, got, expected T) {
	t.Helper()
	if diff := cmp.Diff(expected, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-expected +got):\n%s", description, diff)
	}
}

// AssertContains asserts that text contains every substring.
func AssertContains[T ~string](t *testing.T, text T, substrings ...string) {
	t.Helper()
	for _, substring := range substrings {
		if !strings.Contains(string(text), substring) {
			t.Errorf("expected substring %q in:\n%s", substring, text)
		}
	}
}
