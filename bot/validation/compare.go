package validation

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/afk/afk/bot/ecosystem"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/text"
	"github.com/afk/afk/bot/validation/testreport"
)

const (
	maxListedTests = 50
	maxNameBytes   = 200
)

// A comparison classifies a check's run on a change by its run on the base.
type comparison struct {
	diff     *treeDiff // nil if the tests are the base's own
	taskText string
}

type testID struct{ suite, name string }

func getTestID(test testreport.Test) testID { return testID{test.Suite, test.Name} }

func formatTestName(test testreport.Test) string {
	return text.Truncate(strings.TrimPrefix(test.Suite+": "+test.Name, ": "), maxNameBytes)
}

func indexStatuses(runs ...checkRun) map[testID]testreport.Status {
	statuses := map[testID]testreport.Status{}
	for _, run := range runs {
		for _, test := range run.report.Tests {
			if id := getTestID(test); statuses[id] != testreport.Passed {
				statuses[id] = test.Status
			}
		}
	}
	return statuses
}

func listTests(run checkRun, status testreport.Status) (tests []testreport.Test) {
	for _, test := range run.report.Tests {
		if test.Status == status {
			tests = append(tests, test)
		}
	}
	return tests
}

// hasOnlyTestFailures reports whether the run passed, or failed tests are the only known cause of its exit code.
func (r checkRun) hasOnlyTestFailures() bool {
	return !r.hasFailed() || !r.result.TimedOut && len(r.report.BrokenSuites) == 0 && len(listTests(r, testreport.Failed)) > 0
}

// classifyCheck classifies run by onBase, and by rerun if there was one. isDeferred means that the
// command cannot pass here and is left to CI; result then counts only if some of its tests passed.
func (c comparison) classifyCheck(run checkRun, rerun *checkRun, onBase checkRun) (result task.CheckResult, isDeferred bool) {
	latest := *cmp.Or(rerun, &run)
	result = task.CheckResult{
		Name: run.check.Name, Status: task.CheckPassed, Duration: run.result.Duration, IsCommitMessageHook: run.check.ReadsCommitMessage,
		PassedTestCount: len(listTests(latest, testreport.Passed)), SkippedTestCount: len(listTests(latest, testreport.Skipped)),
	}
	hangsOnBoth := run.result.TimedOut && onBase.result.TimedOut // the unfinished tests may differ
	if !hangsOnBoth {
		c.classifyFailedTests(&result, run, latest, onBase)
	}
	switch {
	case hangsOnBoth:
		result.Status = task.CheckTimedOut
	case len(result.FailedTests) > 0:
		result.Status = task.CheckRegressed
	case !run.hasFailed(), latest.hasOnlyTestFailures() && (run.hasOnlyTestFailures() || len(result.FlakyTests) > 0):
		return result, false
	case !latest.hasFailed():
		result.Status = task.CheckFlaky
	case onBase.hasOnlyTestFailures() || latest.result.TimedOut || c.hasNewFailures(latest, onBase):
		result.Status = task.CheckRegressed
	case result.PassedTestCount > 0 && len(latest.report.BrokenSuites) > 0:
		if !slices.ContainsFunc(latest.report.BrokenSuites, c.diff.mayAffectSuite) {
			for _, suite := range latest.report.BrokenSuites {
				appendListed(&result.TestsFailingOnBase, text.Truncate(suite, maxNameBytes))
			}
			return result, false
		}
		result.Status = task.CheckFailsOnBase
	case run.check.IsDeferrable:
		return result, true
	case run.result.ExitCode == exitNotFound && onBase.result.ExitCode == exitNotFound:
		result.Status = task.CheckToolMissing
	default:
		result.Status = task.CheckFailsOnBase
	}
	return describeFailure(result, run, latest, onBase), false
}

// describeFailure returns result with run's output, and with the blocked hosts that explain the failure.
func describeFailure(result task.CheckResult, run, latest, onBase checkRun) task.CheckResult {
	result.Output = run.result.Output
	if run.result.TimedOut {
		result.Output = task.UntrustedText(fmt.Sprintf("The check timed out after %s.\n", run.timeout)) + result.Output
	}
	// A host that is also blocked on a working base, such as a telemetry host, did not cause the failure.
	result.BlockedHosts = slices.DeleteFunc(slices.Clone(latest.result.BlockedHosts), func(host task.BlockedHost) bool {
		return slices.Contains(onBase.result.BlockedHosts, host)
	})
	if result.Status == task.CheckFailsOnBase {
		result.BlockedHosts = slices.Concat(onBase.result.BlockedHosts, result.BlockedHosts)
	}
	if len(result.BlockedHosts) > 0 && result.Status != task.CheckFlaky {
		result.Status = task.CheckHostBlocked
	}
	return result
}

// classifyFailedTests lists each failed test of run in result: as caused by the change, as flaky, or as failing on the base.
func (c comparison) classifyFailedTests(result *task.CheckResult, run, latest, onBase checkRun) {
	failed := listTests(run, testreport.Failed)
	if len(failed) == 0 {
		return
	}
	baseStatuses, latestStatuses, parents, taskText := indexStatuses(onBase), indexStatuses(latest), findParents(failed), newSourceIndex(strings.ReplaceAll(c.taskText, ". ", "\n"))
	for _, test := range failed {
		id, list := getTestID(test), &result.FailedTests
		switch baseStatus := baseStatuses[id]; {
		case len(result.FailedTests) == maxListedTests:
			return
		case baseStatus == testreport.Failed && c.isNamedInTask(test, taskText):
		case baseStatus == testreport.Failed && parents[id]: // its subtests decide
			continue
		case baseStatus != testreport.Passed && baseStatus != testreport.Failed, c.diff.isTestEdited(test):
		case baseStatus == testreport.Failed:
			list = &result.TestsFailingOnBase
		case latestStatuses[id] == testreport.Passed:
			list = &result.FlakyTests
		}
		appendListed(list, formatTestName(test))
	}
}

func appendListed(list *[]string, name string) {
	if len(*list) < maxListedTests {
		*list = append(*list, name)
	}
}

// findParents returns the IDs that the tests' ancestors would have.
func findParents(tests []testreport.Test) map[testID]bool {
	parents := map[testID]bool{}
	for _, test := range tests {
		for i := range len(test.Name) {
			if test.Name[i] == '/' || strings.HasPrefix(test.Name[i:], " > ") {
				parents[testID{test.Suite, test.Name[:i]}] = true
			}
		}
	}
	return parents
}

// isNamedInTask reports whether the task contains the test's title, unless that is one ordinary word, or its file.
// A file that the change edits does not count, since the task may only say where new tests belong.
func (c comparison) isNamedInTask(test testreport.Test, taskText *sourceIndex) bool {
	if strings.ContainsFunc(test.Title, func(r rune) bool { return !unicode.IsLower(r) }) && strings.ContainsFunc(test.Title, unicode.IsLetter) &&
		len(taskText.findDefinition(test.Title)) > 0 {
		return true
	}
	return c.diff != nil && path.Ext(test.File) != "" && !c.diff.isChanged(test.File) && len(taskText.findDefinition(test.File)) > 0
}

// hasNewFailures reports whether a check that also fails on the base has further failures: a suite that
// no longer builds, or more messages about a changed file.
func (c comparison) hasNewFailures(run, onBase checkRun) bool {
	if len(onBase.report.Tests) > 0 && !isSubset(run.report.BrokenSuites, onBase.report.BrokenSuites) {
		return true
	}
	if c.diff == nil || run.check.Kind != ecosystem.KindStatic || onBase.result.ExitCode == exitNotFound {
		return false
	}
	baseCounts := c.diff.countMentions(onBase.fullOutput)
	for file, count := range c.diff.countMentions(run.fullOutput) {
		if count > baseCounts[file] {
			return true
		}
	}
	return false
}
