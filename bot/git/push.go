package git

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/text"
)

// RefUpdate is a fast-forward of Ref to Commit.
type RefUpdate struct{ Ref, Commit string }

// The prefixes of the temporary refs, which are the only ones that Push can delete.
const (
	SavedRefPrefix    = "refs/afk/saved/"
	UnsignedRefPrefix = "refs/afk/unsigned/"
)

const deletionMarker = "delete" // not an object ID, so that an empty Commit is never a deletion

// NewDeletion returns the update that deletes a temporary ref.
func NewDeletion(ref string) RefUpdate { return RefUpdate{ref, deletionMarker} }

// IsDeletion reports whether u comes from NewDeletion.
func (u RefUpdate) IsDeletion() bool { return u.Commit == deletionMarker }

func (u RefUpdate) formatRefspec() string {
	if u.IsDeletion() {
		return ":" + u.Ref
	}
	return u.Commit + ":" + u.Ref
}

// Errors that Push returns when a push is rejected.
var (
	// ErrRefMoved means that the update is not a fast-forward, because another client pushed first.
	ErrRefMoved = errors.New("the ref has moved")
	// ErrWorkflowPermission means that GitHub rejected the push as a workflow change.
	ErrWorkflowPermission = errors.New("the token may not change workflows")
	// ErrPushRejected means that a repository rule, or Push's own ref check, rejected the push.
	ErrPushRejected = errors.New("the repository's rules rejected the push")
	// ErrInMergeQueue is an ErrPushRejected that lasts only while the branch's pull request is in a merge queue.
	ErrInMergeQueue = fmt.Errorf("%w: the pull request is in the merge queue", ErrPushRejected)
	// ErrBranchNameConflict means that a branch named afk prevents the creation of afk/* branches.
	ErrBranchNameConflict = task.MarkGlobal(errors.New("the repository has a branch called afk, so git cannot make afk's branches, which begin with afk/. Rename that branch"))
)

// IsPermanentError reports whether retrying the push would fail with the same error.
func IsPermanentError(err error) bool {
	return errors.Is(err, ErrPushRejected) || errors.Is(err, ErrWorkflowPermission) || errors.Is(err, ErrBranchNameConflict)
}

// A refspec built from matches of these patterns cannot force or contain a glob.
var (
	afkRefPattern   = text.NewLazyRegexp(`^refs/(heads/)?afk(/[a-z0-9][a-z0-9-]*)+$`)
	objectIDPattern = text.NewLazyRegexp(`^[0-9a-f]{40}$`)
)

// IsObjectID reports whether s is a full object ID.
func IsObjectID(s string) bool { return objectIDPattern().MatchString(s) }

func (r *Repo) isPushAllowed(u RefUpdate) bool {
	if u.IsDeletion() {
		return afkRefPattern().MatchString(u.Ref) && (strings.HasPrefix(u.Ref, SavedRefPrefix) || strings.HasPrefix(u.Ref, UnsignedRefPrefix))
	}
	protected := slices.ContainsFunc(r.remote.ProtectedBranches, func(branch string) bool { return strings.EqualFold(BranchRef(branch), u.Ref) })
	return afkRefPattern().MatchString(u.Ref) && !protected && objectIDPattern().MatchString(u.Commit) && strings.Trim(u.Commit, "0") != ""
}

// Push is afk's only push. It uploads the required LFS objects, then applies updates
// atomically, each as a fast-forward of a ref under refs/heads/afk/ or refs/afk/, or a deletion of a temporary ref.
// After an error other than those declared above, the push may have succeeded.
func (r *Repo) Push(ctx context.Context, updates ...RefUpdate) error {
	args := []string{"push", "--atomic", "--porcelain", "--no-follow-tags", "--recurse-submodules=no", r.remote.URL}
	for _, u := range updates {
		if !r.isPushAllowed(u) {
			return fmt.Errorf("%w: afk pushes only to its own refs, and never to the base or default branch, so not to %s", ErrPushRejected, u.Ref)
		}
		args = append(args, u.formatRefspec())
	}
	if len(updates) == 0 {
		return nil // without a refspec, git would push its default
	}
	if err := r.uploadLFS(ctx, slices.DeleteFunc(slices.Clone(updates), RefUpdate.IsDeletion)); err != nil {
		return err
	}
	push := invocation{args: args}
	if slices.ContainsFunc(updates, RefUpdate.needsNegotiation) {
		// After the base branch advances, a shallow repository has none of the remote's tips, and would send every file.
		push.settings = []string{"push.negotiate=true"}
	}
	err := r.runPush(ctx, push)
	for attemptCount := 1; stderrContains(err, workflowCheckTimeoutMessage) && attemptCount < maxWorkflowCheckAttempts; attemptCount++ {
		err = r.runPush(ctx, push)
	}
	return err
}

// needsNegotiation is false for afk's state refs, which have unrelated history. It is also false for
// saved work, which is pushed just after the base is read, and may have no time for more requests.
func (u RefUpdate) needsNegotiation() bool {
	return !u.IsDeletion() && (strings.HasPrefix(u.Ref, "refs/heads/") || strings.HasPrefix(u.Ref, UnsignedRefPrefix))
}

// In a large repository, GitHub's check for changed workflows can time out. The
// failure can be transient, and is less likely the closer a branch is to the base.
const (
	workflowCheckTimeoutMessage = "Unable to determine if workflow can be"
	maxWorkflowCheckAttempts    = 3
)

func (r *Repo) runPush(ctx context.Context, inv invocation) error {
	report, err := r.runAuthenticated(ctx, inv)
	var failure *CommandError
	if !errors.As(err, &failure) {
		return err
	}
	failure.Stderr = strings.TrimSpace(report + "\n" + failure.Stderr)
	switch {
	case stderrContains(err, "refusing to allow", workflowCheckTimeoutMessage):
		return fmt.Errorf("%w: %w", ErrWorkflowPermission, failure)
	case stderrContains(err, "'refs/heads/afk' exists", "directory file conflict"):
		return ErrBranchNameConflict
	case stderrContains(err, "added to a merge queue"):
		return fmt.Errorf("%w: %w", ErrInMergeQueue, failure)
	case stderrContains(err, "GH006", "GH013", "GH001", "GH008", "declined"):
		return fmt.Errorf("%w: %w", ErrPushRejected, failure)
	case stderrContains(err, "[rejected]", "[remote rejected]"):
		return fmt.Errorf("%w: %w", ErrRefMoved, failure)
	}
	return fmt.Errorf("%w. Check that the token has `contents: write` and that GitHub is up", err)
}
