package validation

import (
	"cmp"
	"iter"
	"path"
	"slices"

	"github.com/afk/afk/bot/ecosystem"
	"github.com/afk/afk/bot/validation/testreport"
)

// findCoverageGaps returns the reasons why the tests that passed in run may not cover what those on the base did.
func findCoverageGaps(run, onBase suiteRun, diff *treeDiff) (reasons []string) {
	removed, skipped := findLostTests(run, onBase, diff)
	if len(removed) > 0 {
		reasons = append(reasons, "These tests run on the base branch and no longer do: "+formatNameList(removed)+". Manual review required.")
	}
	if len(skipped) > 0 {
		reasons = append(reasons, "These tests run on the base branch and are now skipped: "+formatNameList(skipped)+". Manual review required.")
	}
	if slices.ContainsFunc(slices.Concat(run.checks, onBase.checks), func(r checkRun) bool { return r.report.IsTruncated }) {
		reasons = append(reasons, "A test report is malformed or too large, so afk could not compare every test.")
	}
	if !run.hasReport() {
		if deleted := diff.listDeletedTestFiles(); len(deleted) > 0 {
			reasons = append(reasons, "These test files were deleted: "+formatNameList(deleted)+". Manual review required.")
		}
		if !slices.ContainsFunc(run.checks, func(r checkRun) bool { return r.check.Kind == ecosystem.KindTest && !r.hasFailed() }) {
			reasons = append(reasons, "No test command passed. Set one that runs here in the `verify` option.")
		}
		return reasons
	}
	if reason := cmp.Or(findUntestedChange(run, diff), findUnreachedTests(run, onBase, diff)); reason != "" && len(reasons) == 0 {
		reasons = append(reasons, reason)
	}
	return reasons
}

// findUntestedChange returns a reason if no test passed, or if the directory of a changed source file has tests and all were skipped.
func findUntestedChange(run suiteRun, diff *treeDiff) string {
	changedDirs, passedDirs := map[string]bool{}, map[string]bool{}
	for _, source := range diff.listChangedSources() {
		changedDirs[path.Dir(source)] = true
	}
	var skipped []testreport.Test
	for _, r := range run.checks {
		skipped = append(skipped, listTests(r, testreport.Skipped)...)
		for _, test := range listTests(r, testreport.Passed) {
			passedDirs[path.Dir(test.File)] = true
		}
	}
	var names []string
	for _, test := range skipped {
		if dir := path.Dir(test.File); len(passedDirs) == 0 || test.File != "" && changedDirs[dir] && !passedDirs[dir] {
			names = append(names, formatTestName(test))
		}
	}
	switch {
	case len(names) > 0:
		return "No test of the changed code passed. These were skipped: " + formatNameList(names) + "."
	case len(passedDirs) == 0:
		return "No test passed: the checks ran no tests, or only failing ones."
	}
	return ""
}

// findUnreachedTests returns a reason if a test that also fails on the base may have stopped a runner before the change's own tests.
func findUnreachedTests(run, onBase suiteRun, diff *treeDiff) string {
	var files []string
	for _, change := range diff.changes {
		if !change.Deleted && ecosystem.IsTestFile(change.Path) {
			files = append(files, change.Path)
		}
	}
	if len(files) == 0 || !slices.ContainsFunc(run.checks, func(r checkRun) bool { return r.hasFailed() && len(listTests(r, testreport.Failed)) > 0 }) {
		return ""
	}
	baseStatuses := indexStatuses(onBase.checks...)
	for test := range iterateTests(run, testreport.Passed, testreport.Skipped) {
		if _, exists := baseStatuses[getTestID(test)]; !exists || diff.isChanged(test.File) || diff.isTestEdited(test) {
			return ""
		}
	}
	return "No test in " + formatNameList(files) + " passed. A test that also fails on the base branch may have stopped the runner."
}

// findLostTests names the tests that ran on the base and are now missing or skipped, except renamed and moved ones.
// Those that fail on the base count too, since removing a test does not fix it.
func findLostTests(run, onBase suiteRun, diff *treeDiff) (removed, skipped []string) {
	statuses, baseStatuses := indexStatuses(run.checks...), indexStatuses(onBase.checks...)
	var missing, added []testreport.Test
	for test := range iterateTests(onBase, testreport.Passed, testreport.Failed) {
		if status, exists := statuses[getTestID(test)]; !exists {
			missing = append(missing, test)
		} else if status == testreport.Skipped {
			skipped = append(skipped, formatTestName(test))
		}
	}
	for test := range iterateTests(run, testreport.Passed) {
		if _, exists := baseStatuses[getTestID(test)]; !exists {
			added = append(added, test)
		}
	}
	for _, test := range diff.excludeRenamedTests(missing, added) {
		removed = append(removed, formatTestName(test))
	}
	return removed, skipped
}

// iterateTests yields each test of run that has one of statuses once, even if several checks ran it.
func iterateTests(run suiteRun, statuses ...testreport.Status) iter.Seq[testreport.Test] {
	return func(yield func(testreport.Test) bool) {
		seen := map[testID]bool{}
		for _, r := range run.checks {
			for _, test := range r.report.Tests {
				if id := getTestID(test); !seen[id] && slices.Contains(statuses, test.Status) {
					if seen[id] = true; !yield(test) {
						return
					}
				}
			}
		}
	}
}

// findModifiedFiles returns a reason if the checks modified tracked files that they leave unchanged on the base.
func findModifiedFiles(run, onBase suiteRun) []string {
	modifiedOnBase := newSet(onBase.modifiedFiles)
	files := slices.DeleteFunc(slices.Clone(run.modifiedFiles), func(file string) bool { return modifiedOnBase[file] })
	if len(files) == 0 {
		return nil
	}
	return []string{"Setup or the checks modified " + formatNameList(files) + ", so the tested files differ from the commit. This does not happen on the base branch."}
}
