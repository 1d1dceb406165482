package validation

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/afk/afk/bot/ecosystem"
	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/validation/testreport"
	"github.com/afk/afk/bot/workspace"
	"github.com/afk/afk/internal/samplerepo"
)

type fileMap = samplerepo.FileMap

const goTestFile = "calc_test.go"

// newDiff returns the diff from base to base with edits.
func newDiff(base, edits fileMap) *treeDiff {
	head := base.WithEdits(edits)
	var changes []git.Change
	for _, file := range slices.Sorted(maps.Keys(edits)) {
		change := git.Change{Path: file}
		if content, exists := base[file]; exists {
			change.Old = git.TreeEntry{Path: file, Mode: "100644", ID: "blob " + content}
		}
		if content, exists := head[file]; exists {
			change.New = git.TreeEntry{Path: file, Mode: "100644", ID: "blob " + content}
		}
		changes = append(changes, change)
	}
	return newTreeDiff(base.ToTree(), head.ToTree(), changes)
}

// newRun returns a run of a test command. Each result is "STATUS NAME", optionally followed by " FILE"
// (default goTestFile), or "broken SUITE". STATUS is pass, fail or skip.
func newRun(exitCode int, results ...string) checkRun {
	run := checkRun{check: ecosystem.Check{Name: "test"}, result: workspace.CommandResult{ExitCode: exitCode}}
	statuses := map[string]testreport.Status{"pass": testreport.Passed, "fail": testreport.Failed, "skip": testreport.Skipped}
	for _, result := range results {
		fields := append(strings.Fields(result), goTestFile)
		if run.report.HasReport = true; fields[0] == "broken" {
			run.report.BrokenSuites = append(run.report.BrokenSuites, fields[1])
			continue
		}
		name := fields[1]
		run.report.Tests = append(run.report.Tests, testreport.Test{Name: name, Title: name[strings.LastIndex(name, "/")+1:], File: fields[2], Status: statuses[fields[0]]})
	}
	return run
}

func newSuiteRun(checks ...checkRun) suiteRun { return suiteRun{checks: checks} }

// assertReason checks that reasons is empty if expected is, and otherwise contains it.
func assertReason(t *testing.T, reasons []string, expected string) {
	t.Helper()
	if actual := strings.Join(reasons, "\n"); !strings.Contains(actual, expected) || expected == "" && actual != "" {
		t.Errorf("reasons = %q; expected %q", reasons, expected)
	}
}
