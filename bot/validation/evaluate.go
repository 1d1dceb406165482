package validation

import (
	"context"
	"slices"

	"github.com/afk/afk/bot/ecosystem"
	"github.com/afk/afk/bot/task"
)

// An evaluatedSuite is a suite's run on a change, classified against the base.
type evaluatedSuite struct {
	run           suiteRun
	results       []task.CheckResult
	deferredSteps []task.DeferredStep
}

// evaluateSuite runs spec, repeats what fails, and classifies each check. The caller removes the run's checkout.
func (v *Validator) evaluateSuite(ctx context.Context, spec suiteSpec, c comparison) (e evaluatedSuite, err error) {
	if len(spec.checks) == 0 {
		return e, nil
	}
	base := v.baseline
	var rerun suiteRun
	if spec.tree == "" && spec.target.Commit == spec.target.MergeBase {
		e.run, err = v.reuseBaseline(ctx, spec.checks)
	} else {
		e.run, rerun, err = v.runWithRetries(ctx, spec, c)
	}
	if err != nil {
		return e, err
	}
	if setup := e.run.failedSetup; setup != nil {
		onBase, _ := base.findCheck(setup.check.Name)
		result, _ := c.classifyCheck(*setup, nil, onBase)
		e.results = []task.CheckResult{result}
		return e, nil
	}
	for i, run := range e.run.checks {
		onBase, _ := base.findCheck(run.check.Name)
		var second *checkRun
		if found, ran := rerun.findCheck(run.check.Name); ran && run.hasFailed() {
			second, e.run.checks[i] = &found, mergeRuns(run, found) // a flaky test may have stopped the first run early
			if !found.hasFailed() && found.result.UsedProxy && !run.hadProxy {
				run = found // it only lacked the network
			}
		} else if ran {
			second = &found
		}
		result, isDeferred := c.classifyCheck(run, second, onBase)
		if isDeferred {
			e.deferredSteps = append(e.deferredSteps, newDeferredStep(run.check.Name, onBase))
		}
		if !isDeferred || result.PassedTestCount > 0 {
			e.results = append(e.results, result)
		}
	}
	return e, nil
}

// reuseBaseline returns the base's own run of checks.
func (v *Validator) reuseBaseline(ctx context.Context, checks []ecosystem.Check) (run suiteRun, err error) {
	if !v.baseline.hasMeasured(checks[0]) {
		err = v.measureChecks(ctx, v.baseline, checks)
	}
	run.failedSetup = v.baseline.run.failedSetup
	for _, check := range checks {
		onBase, _ := v.baseline.findCheck(check.Name)
		run.checks = append(run.checks, onBase)
	}
	return run, err
}

// runWithRetries runs spec, again if its setup fails, and then repeats the checks that seem to have regressed.
func (v *Validator) runWithRetries(ctx context.Context, spec suiteSpec, c comparison) (run, rerun suiteRun, err error) {
	if run, err = v.startSuite(ctx, spec, v.baseline); err == nil && run.failedSetup != nil {
		v.Workspace.Console.Logf("Setup failed; trying once more.")
		run.removeCheckout()
		run, err = v.startSuite(ctx, spec, v.baseline)
	}
	// Hooks run on the base only if needed, since they have no tests to compare.
	if err == nil && !v.baseline.hasMeasured(spec.checks[0]) && slices.ContainsFunc(run.checks, checkRun.hasFailed) {
		err = v.measureChecks(ctx, v.baseline, spec.checks)
	}
	if err == nil {
		rerun, err = v.rerunRegressions(ctx, spec, run, c)
	}
	return run, rerun, err
}

// rerunRegressions repeats the checks that seem to have regressed, with the proxy, on a fresh checkout.
func (v *Validator) rerunRegressions(ctx context.Context, spec suiteSpec, first suiteRun, c comparison) (suiteRun, error) {
	base := v.baseline
	spec.useProxy, spec.checks = true, selectRerunChecks(first, func(run checkRun) bool {
		onBase, _ := base.findCheck(run.check.Name)
		result, _ := c.classifyCheck(run, nil, onBase)
		return result.Status == task.CheckRegressed
	})
	if len(spec.checks) == 0 {
		return suiteRun{}, nil
	}
	v.Workspace.Console.Logf("Rerunning the failed checks to detect flaky failures.")
	rerun, err := v.runSuite(ctx, spec, base)
	if err != nil {
		return rerun, err
	}
	// A blocked host explains a failure only if the base does not contact it too, as it would for telemetry.
	blocked := selectRerunChecks(rerun, func(run checkRun) bool {
		onBase, _ := base.findCheck(run.check.Name)
		return run.hasFailed() && len(run.result.BlockedHosts) > 0 && !onBase.hadProxy
	})
	if len(blocked) == 0 {
		return rerun, nil
	}
	proxied, err := v.runSuite(ctx, suiteSpec{target: base.target, checks: blocked, useProxy: true}, base)
	for i := range base.run.checks {
		if onBase := &base.run.checks[i]; !onBase.hadProxy {
			found, ran := proxied.findCheck(onBase.check.Name)
			onBase.result.BlockedHosts, onBase.hadProxy = found.result.BlockedHosts, ran
		}
	}
	return rerun, err
}
