package validation

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/afk/afk/bot/ecosystem"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/text"
	"github.com/afk/afk/bot/validation/testreport"
	"github.com/afk/afk/bot/workspace"
)

// A baseline is how the checks behave on the unmodified merge base. It alone decides
// which checks can run here, so that a change cannot exempt itself from one.
type baseline struct {
	key           string
	target        Target
	checks        []ecosystem.Check // to run on a change
	deferredSteps []task.DeferredStep
	run           suiteRun
}

// findCheck returns the check's run on the base, or the setup failure that prevented it.
func (b *baseline) findCheck(name string) (checkRun, bool) {
	if b == nil {
		return checkRun{}, false
	}
	if b.run.failedSetup != nil {
		return *b.run.failedSetup, true
	}
	return b.run.findCheck(name)
}

// hasMeasured reports whether the check has run on the base, or setup prevented that.
func (b *baseline) hasMeasured(check ecosystem.Check) bool {
	_, found := b.findCheck(check.Name)
	return found
}

// needsProxy reports whether check connects to another host. Other checks get no proxy variables, which break some HTTP mocks.
func (b *baseline) needsProxy(check ecosystem.Check) bool {
	run, _ := b.findCheck(check.Name)
	return run.result.UsedProxy
}

// hasUsableTests reports whether any test command works on the base.
func (b *baseline) hasUsableTests() bool {
	return slices.ContainsFunc(b.run.checks, func(r checkRun) bool {
		return r.check.Kind == ecosystem.KindTest && !r.result.TimedOut && !r.hasFailed() || len(listTests(r, testreport.Passed)) > 0
	})
}

// PrepareBase runs setup on the unmodified base. It returns a *workspace.SetupError
// if a required command fails, or if no test can run after an optional one failed.
func (v *Validator) PrepareBase(ctx context.Context, config ecosystem.BuildConfig, branch, commit string) error {
	if err := v.Workspace.WarmCaches(ctx, config, branch, commit); err != nil {
		return err
	}
	dropped := v.Workspace.DroppedSetup()
	if len(dropped) == 0 {
		return nil
	}
	base, err := v.getBaseline(ctx, Target{Branch: branch, Base: branch, MergeBase: commit})
	if err == nil && !base.hasUsableTests() {
		return &workspace.SetupError{CommandResult: dropped[0]}
	}
	return err
}

// getBaseline returns the baseline of target's merge base, and measures it on a cache miss.
func (v *Validator) getBaseline(ctx context.Context, target Target) (*baseline, error) {
	config := v.Workspace.BuildConfig()
	key := fmt.Sprint(target.MergeBase, config)
	if v.baseline != nil && v.baseline.key == key {
		return v.baseline, nil
	}
	target.Commit, target.Message = target.MergeBase, BaselineCommitMessage
	base := &baseline{key: key, target: target, deferredSteps: slices.Concat(config.DeferredSteps, v.Workspace.DeferredServices())}
	for _, failure := range v.Workspace.DroppedSetup() {
		base.deferredSteps = append(base.deferredSteps, newDeferredStep(text.CollapseWhitespace(failure.Command), checkRun{result: failure}))
	}
	if err := v.measureChecks(ctx, base, config.Checks); err != nil {
		return nil, err
	}
	if !base.hasUsableTests() && len(config.FallbackChecks) > 0 {
		v.Workspace.Console.Logf("None of CI's tests can run here, so afk adds the default checks.")
		if err := v.measureChecks(ctx, base, config.FallbackChecks); err != nil {
			return nil, err
		}
	}
	v.baseline = base
	return base, nil
}

// measureChecks runs checks on the base, repeats those that fail, and adds the results to base.
func (v *Validator) measureChecks(ctx context.Context, base *baseline, checks []ecosystem.Check) error {
	if len(checks) == 0 {
		return nil
	}
	v.Workspace.Console.Logf("Running the checks on the unmodified base branch.")
	spec := suiteSpec{target: base.target, checks: checks}
	run, err := v.runSuite(ctx, spec, nil)
	if err == nil && run.failedSetup != nil {
		run, err = v.runSuite(ctx, spec, nil)
	}
	var rerun suiteRun
	spec.useProxy, spec.checks = true, selectRerunChecks(run, func(r checkRun) bool {
		return r.hasFailed() && !r.result.TimedOut && r.result.ExitCode != exitNotFound
	})
	if err == nil && len(spec.checks) > 0 {
		v.Workspace.Console.Logf("Rerunning the checks that failed on the base branch.")
		rerun, err = v.runSuite(ctx, spec, nil)
	}
	if err != nil {
		return err
	}
	base.run.failedSetup, base.run.ignoredSetup = run.failedSetup, run.ignoredSetup
	base.run.modifiedFiles = slices.Concat(base.run.modifiedFiles, run.modifiedFiles, rerun.modifiedFiles)
	for _, check := range checks {
		first, _ := run.findCheck(check.Name)
		if run.failedSetup != nil {
			first = checkRun{check: check, result: run.failedSetup.result}
		}
		if second, ran := rerun.findCheck(check.Name); ran && first.hasFailed() {
			first = mergeRuns(first, second)
		}
		if first.result.TimedOut && check.IsDeferrable {
			base.deferredSteps = append(base.deferredSteps, newDeferredStep(check.Name, first))
			continue
		}
		if check.Kind != ecosystem.KindHook {
			base.checks = append(base.checks, check)
		}
		base.run.checks = append(base.run.checks, first)
	}
	return nil
}

// selectRerunChecks returns the checks that match, and the earlier ones of the same job whose files they may need.
func selectRerunChecks(run suiteRun, matches func(checkRun) bool) (checks []ecosystem.Check) {
	neededJobs := map[string]bool{}
	for _, r := range slices.Backward(run.checks) {
		if matches(r) {
			neededJobs[r.check.Job] = true
		} else if !neededJobs[r.check.Job] || r.check.Kind == ecosystem.KindStatic || r.result.TimedOut {
			continue
		}
		checks = append(checks, r.check)
	}
	slices.Reverse(checks)
	return checks
}

// mergeRuns combines a failed run with its rerun, which had the proxy. A test that passed in either counts as passed.
func mergeRuns(first, rerun checkRun) checkRun {
	if !rerun.hasFailed() {
		return rerun
	}
	merged, other := first, rerun
	if len(rerun.report.Tests) > len(first.report.Tests) { // the first run stopped early
		merged, other = rerun, first
	}
	statuses := indexStatuses(other)
	merged.report.Tests = slices.Clone(merged.report.Tests)
	for i, test := range merged.report.Tests {
		if statuses[getTestID(test)] == testreport.Passed {
			merged.report.Tests[i].Status = testreport.Passed
		}
	}
	merged.result.UsedProxy = rerun.result.UsedProxy && len(listTests(merged, testreport.Passed)) > len(listTests(first, testreport.Passed))
	merged.result.BlockedHosts, merged.hadProxy = rerun.result.BlockedHosts, true
	return merged
}

// newDeferredStep explains why a step that failed on the base is left to CI.
func newDeferredStep(name string, onBase checkRun) task.DeferredStep {
	reason := fmt.Sprintf("it fails here on the base branch (exit %d)", onBase.result.ExitCode)
	remedy := "If it needs a package or a service, install that in a step before afk."
	switch result := onBase.result; {
	case result.TimedOut:
		reason = fmt.Sprintf("it is too slow: it exceeded %s on the base branch", onBase.timeout.Round(time.Second))
		remedy = "Raise `check-timeout`."
	case result.ExitCode == exitNotFound:
		reason = "it needs a tool that is not installed"
		remedy = "Install it in a step before afk."
	case len(result.BlockedHosts) > 0:
		reason = "it needs the blocked host " + result.BlockedHosts[0].Host
		remedy = "Allow it with `" + result.BlockedHosts[0].Option + "`."
	}
	return task.DeferredStep{Name: name, Reason: reason, Remedy: remedy}
}
