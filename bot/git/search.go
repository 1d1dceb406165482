package git

import (
	"context"
	"slices"
	"strings"
)

// ListFileVersions returns each version of the files that match pathspecs in the history
// of revisions, newest first. With an error, it returns those found so far.
func (r *Repo) ListFileVersions(ctx context.Context, revisions, pathspecs []string) (versions []TreeEntry, err error) {
	out, err := r.runInvocation(ctx, invocation{
		args: slices.Concat([]string{"log", "--raw", "-z", "--format=", "--root", "--no-abbrev", "--no-renames", "--full-history", "--diff-merges=first-parent"},
			revisions, []string{"--"}, pathspecs),
		env: []string{"GIT_LITERAL_PATHSPECS=0"},
	})
	for _, change := range parseRawDiff(out[:strings.LastIndexByte(out, 0)+1]) {
		if change.New.ID != "" && !change.New.IsSubmodule() {
			versions = append(versions, change.New)
		}
	}
	return versions, err
}

// ContainsText reports whether a text file in commit contains literal, which is a single line.
func (r *Repo) ContainsText(ctx context.Context, commit, literal string) (bool, error) {
	// literal may be secret, and other users can read arguments.
	_, err := r.runGit(ctx, strings.NewReader(literal), "grep", "-q", "-I", "-F", "-f", "-", commit, "--")
	if isExitCode1(err) {
		return false, nil
	}
	return err == nil, err
}

// SetHistoryInspector makes each history fetch call inspect before checkouts can read the
// commits. The refs of history reach all of them. Call it before creating a work tree.
func (r *Repo) SetHistoryInspector(inspect func(ctx context.Context, history *Repo)) {
	r.history.inspect = inspect
}
