// Package check validates a local clone's working tree as afk validates a pull request, without GitHub, a model or a review.
package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/afk/afk/bot/ecosystem"
	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/publish"
	"github.com/afk/afk/bot/render"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/validation"
	"github.com/afk/afk/bot/worker"
	"github.com/afk/afk/issues"
)

// Request names the clone and the base to compare it with.
type Request struct {
	Dir        string // any directory in the clone
	Base       string // a revision; empty for the default branch
	Repository string // owner/name, if known; conditions in workflows may test it
	Environ    []string
}

// Run validates the working tree with the components of w, whose repository must not be open yet. It does not modify the clone.
func Run(ctx context.Context, w *worker.Worker, request Request) (render.CheckReport, error) {
	w.Console.StartStatusLine(func() float64 { return 0 })
	defer w.Console.SetPhase("")
	timeoutCtx, cancel := context.WithTimeout(ctx, w.Config.Timeout)
	defer cancel()
	report, err := validateClone(timeoutCtx, w, request)
	switch {
	case ctx.Err() != nil:
		err = errors.New("interrupted")
	case timeoutCtx.Err() != nil:
		err = fmt.Errorf("validation did not finish within %s. Raise `timeout`", w.Config.Timeout)
	}
	return w.Console.RedactFields(report), err
}

func validateClone(ctx context.Context, w *worker.Worker, request Request) (report render.CheckReport, err error) {
	base, tree, err := importClone(ctx, w, request)
	if err != nil {
		return report, err
	}
	config, err := w.Inputs.DetectBuildConfig(ctx, base.BaseBranch, base.MergeBase)
	if err != nil {
		return report, err
	}
	// A working tree has no commit message for these hooks to validate.
	config.Hooks = slices.DeleteFunc(config.Hooks, func(hook ecosystem.Hook) bool { return hook.IsCommitMessageHook })

	repo, attempt := w.Repository.Git, task.Attempt{}
	if attempt.Files, attempt.OmittedFileCount, err = publish.ListChangedFiles(ctx, repo, base.MergeBase, tree); err != nil {
		return report, err
	}
	publishGate, validator, err := w.PrepareValidation(ctx, config, base.BaseBranch, base.MergeBase)
	if err != nil {
		return report, err
	}
	candidate, err := publishGate.FilterTree(ctx, repo.ResolveTree(base.MergeBase), tree)
	if err != nil {
		return report, err
	}
	target, err := commitTree(ctx, repo, base, candidate.Tree)
	if err != nil {
		return report, err
	}
	w.Console.SetPhase("Checks")
	result, err := validator.ValidateCommit(ctx, target, nil)
	attempt.Validation, attempt.RejectedFiles = &result, candidate.Rejections
	return render.NewCheckReport(selectVerdict(attempt), base.Revision, base.MergeBase, attempt), err
}

// importClone copies the clone's history and working tree to w's repository, and starts the sandbox.
func importClone(ctx context.Context, w *worker.Worker, request Request) (base git.LocalBase, tree string, err error) {
	handle := w.Repository
	// Only GitHub knows the visibility, so the stricter network policy applies.
	handle.Metadata = issues.Repository{Private: true}
	handle.Metadata.Owner, handle.Metadata.Name, _ = strings.Cut(request.Repository, "/")
	if err := handle.CreateWorkDir(); err != nil {
		return base, "", err
	}
	if handle.Git, err = git.OpenLocal(ctx, handle.NewPath("repo"), request.Dir, request.Environ); err != nil {
		return base, "", err
	}
	if base, err = resolveBase(ctx, handle.Git, request.Base); err != nil {
		return base, "", err
	}
	w.Toolset.StartSandbox(ctx)
	w.Console.Logf("Comparing the working tree with %s, at the merge base %.7s.", base.Revision, base.MergeBase)
	tree, err = handle.Git.SnapshotWorkTree(ctx)
	return base, tree, err
}

// resolveBase treats a revision that is not a branch, such as HEAD~1, as a commit
// of the default branch, because workflows filter pull requests by branch name.
func resolveBase(ctx context.Context, repo *git.Repo, revision string) (git.LocalBase, error) {
	base, err := repo.ResolveLocalBase(ctx, revision)
	if err == nil && base.BaseBranch == "base" && path.Base(base.Revision) != "base" {
		defaultBase, _ := repo.ResolveLocalBase(ctx, "") // the clone may have no default branch
		base.BaseBranch = cmp.Or(defaultBase.BaseBranch, base.HeadBranch, "main")
	}
	return base, err
}

// commitTree returns tree as one commit on the merge base, which is how afk commits an agent's work.
func commitTree(ctx context.Context, repo *git.Repo, base git.LocalBase, tree string) (target validation.Target, err error) {
	target = validation.Target{Branch: "afk/check", Base: base.BaseBranch, MergeBase: base.MergeBase, Message: validation.BaselineCommitMessage}
	if target.Branch == target.Base {
		target.Branch += "-change"
	}
	target.Commit, err = repo.CreateCommit(ctx, tree, target.Message, base.MergeBase)
	return target, err
}

// selectVerdict returns the verdict on a validated attempt. Its checks ran without the rejected files, so they cannot make it ready.
func selectVerdict(attempt task.Attempt) render.Verdict {
	attempt.AgentReport.FinalCall.Kind = task.FinalCallDone // the work counts as complete
	switch status := worker.EvaluateTurn(attempt).Outcome.Status; {
	case status == task.StatusFailed || len(attempt.RejectedFiles) > 0:
		return render.VerdictFailed
	case status == task.StatusReady:
		return render.VerdictReady
	}
	return render.VerdictDraft
}
