// Package validation runs a repository's checks on the base and on a change, and compares the results.
//
//   - suite.go runs checks on one fresh checkout, and baseline.go does so for the base.
//   - compare.go classifies each check by its tests' results, and coverage.go finds tests that no longer run.
//   - probe.go checks that commands without a per-test report exercise the change.
//   - audit.go runs the base's tests on the new code, and the new tests on the base's code.
package validation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/afk/afk/bot/sanitize"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/text"
	"github.com/afk/afk/bot/validation/tamper"
	"github.com/afk/afk/bot/workspace"
)

// A Validator validates commits with the build configuration of its workspace. It runs one validation at a time.
type Validator struct {
	Workspace *workspace.Manager
	Config    Config

	baseline *baseline // of the last merge base
}

// Config configures a Validator.
type Config struct {
	CheckTimeout     time.Duration // zero to derive each check's timeout
	IterationTimeout time.Duration // bounds the checks on the base, whose duration is unknown
	SharedPorts      []int         // host services that both the agent and the checks reach
}

// A Target is a commit to validate.
type Target struct {
	Branch, Commit, Message string
	Base, MergeBase         string // the base branch, and its merge base with Commit
	TaskText                string // a failing test that it names must be fixed
}

// ReviewFunc reviews target, given the results so far. Only the review fields, Findings and UnverifiedReasons of its result are used.
type ReviewFunc func(ctx context.Context, target Target, observed task.ValidationResult) (task.ValidationResult, error)

// ValidateCommit runs the checks on target and, unless they fail, audits its tests and calls review, which may be nil.
// After an error, the result holds what was observed before it.
func (v *Validator) ValidateCommit(ctx context.Context, target Target, review ReviewFunc) (result task.ValidationResult, err error) {
	defer func() { result = v.finalizeResult(result, err) }()
	result, diff, err := v.runChecksAndHooks(ctx, target)
	if err != nil || len(result.BlockingFailures()) > 0 {
		return result, err
	}
	if result, err = v.runRestoredTests(ctx, target, diff, result); err != nil {
		return result, err
	}

	var reviewed task.ValidationResult
	var group errgroup.Group
	if observed := v.finalizeResult(result, nil); review != nil { // it mostly waits for the model, so the remaining run is concurrent
		v.Workspace.Console.SetPhase("Review")
		group.Go(func() (err error) {
			reviewed, err = review(ctx, target, observed)
			return err
		})
	}
	result.NewTestResult, err = v.runNewTestsOnBase(ctx, target, diff)
	err = cmp.Or(err, group.Wait())

	result.Reviewed, result.ReviewSummary, result.Findings = reviewed.Reviewed, reviewed.ReviewSummary, reviewed.Findings
	result.UnverifiedReasons = append(result.UnverifiedReasons, reviewed.UnverifiedReasons...)
	if result.NewTestResult == task.NewTestsPassOnBase {
		result.Findings = append(result.Findings, task.Finding{Severity: task.SeverityMedium, Text: "On the base branch, the new tests pass without the change."})
	}
	if len(result.ChangedExpectations) > 0 && !result.Reviewed {
		result.UnverifiedReasons = append(result.UnverifiedReasons,
			"The base branch's versions of edited tests fail on the new code, and no review confirmed that the task asks for that. The change may be correct; manual review required.")
	}
	return result, err
}

// RunChecks runs the checks and the commit hooks on fresh checkouts of target, and compares them with the base.
// After an error, the result holds what was observed before it.
// If target.Commit is the merge base, it reports the base's own run.
func (v *Validator) RunChecks(ctx context.Context, target Target) (task.ValidationResult, error) {
	result, _, err := v.runChecksAndHooks(ctx, target)
	return v.finalizeResult(result, err), err
}

// finalizeResult returns result redacted and bounded for the journal, and names the check that err interrupted.
func (v *Validator) finalizeResult(result task.ValidationResult, err error) task.ValidationResult {
	if interrupted, ok := errors.AsType[interruptedError](err); ok {
		result.UnverifiedReasons = append(result.UnverifiedReasons, formatNameList([]string{interrupted.checkName})+" did not finish.")
	}
	const maxListedSteps = 200
	if omittedCount := len(result.DeferredSteps) - maxListedSteps; omittedCount > 0 {
		result.DeferredSteps = append(slices.Clip(result.DeferredSteps[:maxListedSteps]), task.DeferredStep{Name: fmt.Sprintf("%d more steps", omittedCount), Reason: "too many to list"})
	}
	result = v.Workspace.Console.RedactFields(result) // a deep copy
	for i, step := range result.DeferredSteps {
		result.DeferredSteps[i].Name, result.DeferredSteps[i].Reason = text.Truncate(step.Name, maxNameBytes), text.Truncate(step.Reason, 2*maxNameBytes)
	}
	return result
}

func (v *Validator) runChecksAndHooks(ctx context.Context, target Target) (result task.ValidationResult, diff *treeDiff, err error) {
	base, err := v.getBaseline(ctx, target)
	if err == nil {
		diff, err = loadTreeDiff(ctx, v.Workspace.Repo, target)
	}
	if err != nil {
		return result, nil, err
	}
	result.DeferredSteps, result.SharedPorts = slices.Clone(base.deferredSteps), v.Config.SharedPorts
	if len(base.checks) == 0 {
		result.UnverifiedReasons = []string{"No checks were detected on the base branch. Set them in the `verify` option."}
	} else if err := v.evaluateChange(ctx, target, diff, &result); err != nil || len(result.BlockingFailures()) > 0 {
		return result, diff, err
	}
	hooks, err := v.evaluateSuite(ctx, suiteSpec{target: target, checks: v.listHookChecks()}, comparison{})
	hooks.run.removeCheckout()
	for _, check := range hooks.results { // both suites report a setup failure
		if !slices.ContainsFunc(result.Checks, func(other task.CheckResult) bool { return other.Name == check.Name }) {
			result.Checks = append(result.Checks, check)
		}
	}
	return result, diff, err
}

// evaluateChange adds the checks' results on target to result, and every reason why their passing is inconclusive.
func (v *Validator) evaluateChange(ctx context.Context, target Target, diff *treeDiff, result *task.ValidationResult) error {
	base := v.baseline
	evaluated, err := v.evaluateSuite(ctx, suiteSpec{target: target, checks: base.checks}, comparison{diff: diff, taskText: target.TaskText})
	defer evaluated.run.removeCheckout()
	result.Checks, result.DeferredSteps = evaluated.results, append(result.DeferredSteps, evaluated.deferredSteps...)
	if err != nil || len(result.BlockingFailures()) > 0 || evaluated.run.failedSetup != nil {
		return err
	}
	reasons := slices.Concat(findModifiedFiles(evaluated.run, base.run), findCoverageGaps(evaluated.run, base.run, diff), tamper.FindCircumvention(diff.base, diff.head, diff.changes))
	if result.UnverifiedReasons = append(result.UnverifiedReasons, reasons...); !result.IsVerified() || evaluated.run.hasReport() {
		return nil
	}
	reason, err := v.probeSources(ctx, target, evaluated.run, diff)
	if reason != "" {
		result.UnverifiedReasons = append(result.UnverifiedReasons, reason)
	}
	return err
}

// formatNameList returns the first names as inline code, and the count of the others.
func formatNameList(names []string) string {
	const maxListed = 10
	var formatted []string
	for _, name := range names[:min(len(names), maxListed)] {
		formatted = append(formatted, sanitize.FormatInlineCode(text.Truncate(name, maxNameBytes)))
	}
	if len(names) > maxListed {
		formatted = append(formatted, fmt.Sprintf("%d more", len(names)-maxListed))
	}
	return strings.Join(formatted, ", ")
}
