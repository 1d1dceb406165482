package validation

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/afk/afk/bot/ecosystem"
	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/sanitize"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/validation/tamper"
)

// runRestoredTests runs the base's tests, check scripts and check configuration against the new code, and returns result with the findings.
func (v *Validator) runRestoredTests(ctx context.Context, target Target, diff *treeDiff, result task.ValidationResult) (task.ValidationResult, error) {
	restored, err := tamper.ListFilesToRestore(diff.base, diff.head, diff.changes, v.Workspace.BuildConfig())
	if err != nil {
		result.UnverifiedReasons = append(result.UnverifiedReasons, "afk could not determine whether the change weakens the checks: "+sanitize.EscapeMarkdownLine(err.Error()))
	}
	var configFiles, editedTests []tamper.RestoredFile
	for _, file := range restored {
		if file.IsCheckConfig {
			configFiles = append(configFiles, file)
		} else if diff.byPath[file.Path].Old.ID != "" {
			editedTests = append(editedTests, file)
		}
	}
	if len(restored) == 0 {
		return result, nil
	}
	v.Workspace.Console.Logf("Running the checks with the base branch's tests and check scripts.")
	failures, passed, err := v.runWithRestoredFiles(ctx, target, diff, restored, result, v.listDynamicChecks())
	var configFailures []task.CheckResult
	switch {
	case err != nil:
	case len(failures) > 0 && len(editedTests) == 0:
		configFailures = failures
	case len(configFiles) > 0:
		// Linters may reject outdated tests, so they get the change's tests. The test commands run again only to attribute a failure.
		checks := slices.DeleteFunc(slices.Clone(v.baseline.checks), func(check ecosystem.Check) bool { return check.Kind == ecosystem.KindTest && len(failures) == 0 })
		if len(failures) == 0 && !slices.ContainsFunc(checks, func(check ecosystem.Check) bool { return check.Kind == ecosystem.KindStatic }) {
			checks = nil
		}
		configFailures, _, err = v.runWithRestoredFiles(ctx, target, diff, configFiles, result, checks, v.listHookChecks())
	}
	switch {
	case err != nil:
	case len(configFailures) > 0:
		if len(configFiles) == 0 {
			configFiles = restored
		}
		result.RestoredTestsResult = &configFailures[0]
		result.UnverifiedReasons = append(result.UnverifiedReasons, fmt.Sprintf(
			"The change modifies %s. With the base branch's version, %s fails on the new code. The change may be correct; manual review required.",
			formatNameList(listPaths(configFiles)), sanitize.FormatInlineCode(configFailures[0].Name)))
	case len(failures) > 0:
		result.RestoredTestsResult, result.ChangedExpectations = &failures[0], listChangedExpectations(failures, editedTests)
	default:
		result.RestoredTestsResult = passed
	}
	return result, err
}

// runWithRestoredFiles returns the checks of suites that passed in observed but fail with files restored, and one that passes in both.
func (v *Validator) runWithRestoredFiles(ctx context.Context, target Target, diff *treeDiff, files []tamper.RestoredFile, observed task.ValidationResult, suites ...[]ecosystem.Check) (failures []task.CheckResult, passed *task.CheckResult, err error) {
	tree, err := v.buildRestoredTree(ctx, target, diff, files)
	if err != nil {
		return nil, nil, err
	}
	for _, checks := range suites {
		checks = slices.Clone(checks)
		for i, check := range checks { // a check that passed with the change can run here
			checks[i].IsDeferrable = slices.ContainsFunc(observed.DeferredSteps, func(step task.DeferredStep) bool { return step.Name == check.Name })
		}
		evaluated, err := v.evaluateSuite(ctx, suiteSpec{target: target, tree: tree, checks: checks}, comparison{})
		if evaluated.run.removeCheckout(); err != nil {
			return nil, nil, err
		}
		for _, restored := range evaluated.results {
			if failure, hasFailed := findRestoredFailure(restored, observed.Checks); hasFailed {
				failures = append(failures, failure)
			} else if restored.Status == task.CheckPassed {
				passed = &task.CheckResult{Name: restored.Name, Status: task.CheckPassed, Duration: restored.Duration}
			}
		}
	}
	return failures, passed, nil
}

// findRestoredFailure reports whether a check does worse with the base's files restored than with the change's.
func findRestoredFailure(restored task.CheckResult, observed []task.CheckResult) (failure task.CheckResult, hasFailed bool) {
	withChange := task.CheckResult{Status: task.CheckPassed} // setup has a result only if it fails
	if i := slices.IndexFunc(observed, func(check task.CheckResult) bool { return check.Name == restored.Name }); i >= 0 {
		withChange = observed[i]
	}
	if withChange.Status != task.CheckPassed || restored.Status == task.CheckFlaky {
		return restored, false
	}
	// The change made these pass by editing them, not the code.
	for _, name := range restored.TestsFailingOnBase {
		if !slices.Contains(withChange.TestsFailingOnBase, name) {
			restored.Status, restored.FailedTests = task.CheckRegressed, append(slices.Clip(restored.FailedTests), name)
		}
	}
	return restored, restored.Status != task.CheckPassed
}

// listDynamicChecks returns the build and test checks that work on the base, or whose tests a change could repair.
func (v *Validator) listDynamicChecks() []ecosystem.Check {
	return slices.DeleteFunc(slices.Clone(v.baseline.checks), func(check ecosystem.Check) bool {
		onBase, _ := v.baseline.findCheck(check.Name)
		return check.Kind == ecosystem.KindStatic || onBase.result.TimedOut || onBase.result.ExitCode == exitNotFound
	})
}

// listChangedExpectations names the base's tests that fail on the new code and, if that list is incomplete, the edited test files.
func listChangedExpectations(failures []task.CheckResult, editedTests []tamper.RestoredFile) []string {
	var files, names []string
	for _, failure := range failures {
		if count := len(failure.FailedTests); count == 0 || count >= maxListedTests {
			files = listPaths(editedTests)
		}
		names = append(names, failure.FailedTests...)
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	return slices.Concat(files[:min(len(files), maxListedTests)], names[:min(len(names), maxListedTests)])
}

func listPaths(files []tamper.RestoredFile) (paths []string) {
	for _, file := range files {
		paths = append(paths, file.Path)
	}
	return paths
}

func (v *Validator) buildRestoredTree(ctx context.Context, target Target, diff *treeDiff, restored []tamper.RestoredFile) (tree string, err error) {
	repo := v.Workspace.Repo
	var entries []git.TreeEntry
	for _, file := range restored {
		change, changed := diff.byPath[file.Path]
		entry := change.Old
		if file.Content != nil {
			entry = git.TreeEntry{Path: file.Path, Mode: cmp.Or(change.Old.Mode, "100644")}
			if entry.ID, err = repo.WriteBlob(ctx, bytes.NewReader(file.Content)); err != nil {
				return "", err
			}
		} else if !changed {
			continue
		}
		entries = append(entries, entry)
	}
	return repo.UpdateTree(ctx, repo.ResolveTree(target.Commit), entries)
}

// runNewTestsOnBase runs the added and modified tests against the merge base's code.
func (v *Validator) runNewTestsOnBase(ctx context.Context, target Target, diff *treeDiff) (task.NewTestResult, error) {
	var tests []git.Change
	for _, path := range tamper.ListChangedTestFiles(diff.changes) {
		tests = append(tests, diff.byPath[path])
	}
	repo, checks := v.Workspace.Repo, v.listDynamicChecks()
	if len(tests) == 0 {
		return task.NoNewTests, nil
	} else if len(checks) == 0 {
		return "", nil
	}
	tree, err := repo.ApplyChanges(ctx, repo.ResolveTree(target.MergeBase), tests)
	if err != nil {
		return "", err
	}
	v.Workspace.Console.Logf("Running the new tests on the base branch, where they should fail.")
	run, err := v.runSuite(ctx, suiteSpec{target: v.baseline.target, tree: tree, checks: checks}, v.baseline)
	if err != nil {
		return "", err
	}
	outcome := task.NewTestsPassOnBase
	if run.failedSetup != nil {
		run.checks = []checkRun{*run.failedSetup}
	}
	for _, r := range run.checks {
		onBase, _ := v.baseline.findCheck(r.check.Name)
		switch result, isDeferred := (comparison{diff: diff}).classifyCheck(r, nil, onBase); {
		case result.Status == task.CheckRegressed:
			return task.NewTestsFailOnBase, nil
		case result.Status != task.CheckPassed, isDeferred && !v.baseline.hasUsableTests():
			outcome = task.BaseFailsWithoutNewTests
		}
	}
	return outcome, nil
}
