package git

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v7"
)

// DefaultFetchDepth is the number of commits fetched per branch, unless a merge base is deeper.
const DefaultFetchDepth = 5

// ErrRefNotFound means that the remote does not have the requested branch.
var ErrRefNotFound = errors.New("no such branch")

// BranchRef returns the full ref name of branch.
func BranchRef(branch string) string { return "refs/heads/" + branch }

// OptionalRefPattern converts one of afk's refs into a pattern that matches only that ref:
// git fetch fails on a missing ref, but not on a pattern without matches.
func OptionalRefPattern(ref string) string { return path.Dir(ref) + "*/" + path.Base(ref) }

// Fetch fetches commit IDs, refs or patterns to the given depth. Refs keep their names.
func (r *Repo) Fetch(ctx context.Context, depth int, refs ...string) error {
	r.fetchMu.Lock()
	defer r.fetchMu.Unlock()
	var refspecs strings.Builder
	for _, ref := range refs {
		if objectIDPattern().MatchString(ref) {
			fmt.Fprintln(&refspecs, ref)
		} else {
			fmt.Fprintf(&refspecs, "+%s:%s\n", ref, ref) // + forces only the local ref
		}
	}
	_, err := backoff.Retry(ctx, func() (string, error) {
		err := r.runFetch(ctx, depth, refspecs.String())
		var failure *CommandError
		switch {
		case !errors.As(err, &failure):
			return "", backoff.Permanent(err)
		case failure.ExitCode == 1 && failure.Stderr == "": // a shallow fetch in which no pattern matched
			return "", nil
		case strings.Contains(failure.Stderr, "couldn't find remote ref"):
			return "", backoff.Permanent(fmt.Errorf("%w: %s", ErrRefNotFound, failure.Stderr))
		}
		return "", fmt.Errorf("%w. Check that the token has `contents: write` and that GitHub is up", err)
	}, backoff.WithBackOff(NewBackoff(200*time.Millisecond)), backoff.WithMaxTries(MaxAttempts))
	return backoff.LastError(err)
}

// ListRemoteBranches returns the remote's tips of those branches that exist, by name. It fetches no objects.
func (r *Repo) ListRemoteBranches(ctx context.Context, branches ...string) (map[string]string, error) {
	out, err := backoff.Retry(ctx, func() (string, error) {
		return r.runAuthenticated(ctx, invocation{args: []string{"ls-remote", "--heads", r.remote.URL}})
	}, backoff.WithBackOff(NewBackoff(200*time.Millisecond)), backoff.WithMaxTries(MaxAttempts))
	tips := map[string]string{}
	for line := range strings.SplitSeq(out, "\n") {
		if commit, branch, ok := strings.Cut(line, "\trefs/heads/"); ok && slices.Contains(branches, branch) {
			tips[branch] = commit
		}
	}
	return tips, backoff.LastError(err)
}

// ListCommitsBetween returns the fetched commits that are in the history of to, but not in that of from.
func (r *Repo) ListCommitsBetween(ctx context.Context, from, to string) ([]string, error) {
	out, err := r.runGit(ctx, nil, "rev-list", from+".."+to)
	return strings.Fields(out), err
}

// fullDepth fetches all the history that the remote has, into a repository that has no shallow boundary of its own.
const fullDepth = 0

func (r *Repo) runFetch(ctx context.Context, depth int, refspecs string, settings ...string) error {
	depthOption := "--depth=" + strconv.Itoa(depth)
	if depth == fullDepth {
		depthOption = "--update-shallow" // the remote itself may be shallow
	}
	_, err := r.runAuthenticated(ctx, invocation{stdin: strings.NewReader(refspecs), args: []string{
		"fetch", "--quiet", "--prune", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head",
		"--no-auto-maintenance", "--no-show-forced-updates", depthOption, "--stdin", r.remote.URL,
	}, settings: append(settings, "advice.fetchShowForcedUpdates=false")})
	return err
}

// ErrUnrelatedHistories means that two branches have no common ancestor.
var ErrUnrelatedHistories = errors.New("the branches share no history")

// FindMergeBase returns the merge base of a and b, deepening refs until shallow history cannot affect the result.
func (r *Repo) FindMergeBase(ctx context.Context, a, b string, refs ...string) (string, error) {
	const unlimitedDepth = 1<<31 - 1
	for _, depth := range []int{0, 64, 1024, 16384, unlimitedDepth} {
		if depth > 0 {
			if err := r.Fetch(ctx, depth, refs...); err != nil {
				return "", err
			}
		}
		base, err := r.runGit(ctx, nil, "merge-base", a, b)
		if isExitCode1(err) {
			continue
		}
		if err != nil || depth == unlimitedDepth || base == a || base == b {
			return base, err
		}
		if truncated, err := r.crossesShallowBoundary(ctx, a, b); err != nil || !truncated {
			return base, err
		}
	}
	return "", ErrUnrelatedHistories
}

// crossesShallowBoundary reports whether a...b contains a shallow commit,
// in which case a newer common ancestor may not have been fetched.
func (r *Repo) crossesShallowBoundary(ctx context.Context, a, b string) (bool, error) {
	boundary, err := r.readShallowBoundary()
	if err != nil || boundary == "" {
		return false, err
	}
	between, err := r.runGit(ctx, nil, "rev-list", a+"..."+b)
	return slices.ContainsFunc(strings.Fields(boundary), func(commit string) bool { return strings.Contains(between, commit) }), err
}

func (r *Repo) readShallowBoundary() (string, error) {
	boundary, err := os.ReadFile(filepath.Join(r.dir, "shallow"))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(boundary), err
}
