package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/afk/afk/bot/sanitize"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/text"
)

// diagnoseChecks lists what runs and what does not, given the result on the unmodified base. Only what forces a draft is a fault.
func diagnoseChecks(result task.ValidationResult) Diagnosis {
	var faults, passed, failingTests, flakyTests, deferred []string
	for _, check := range result.Checks {
		if check.Status == task.CheckPassed {
			passed = append(passed, formatName(check.Name))
		} else {
			faults = append(faults, formatCheckRemedy(check))
		}
		failingTests, flakyTests = append(failingTests, check.TestsFailingOnBase...), append(flakyTests, check.FlakyTests...)
	}
	for _, step := range result.DeferredSteps {
		deferred = append(deferred, formatName(step.Name)+": "+step.Describe())
	}
	lines := slices.Concat(
		formatList("These run here, and pass on the unmodified base branch:", passed),
		formatList("These tests fail there. They block a pull request only if it edits them or its issue names them:", failingTests),
		formatList("These tests are flaky:", flakyTests),
		formatList("These are left to CI, which makes no draft:", deferred),
	)
	if faults = append(faults, result.UnverifiedReasons...); len(faults) > 0 {
		return newFaultDiagnosis("%s", strings.Join(slices.Concat(faults, []string{"Until then, afk's pull requests are drafts."}, lines), "\n"))
	}
	return newOKDiagnosis("%s", strings.Join(lines, "\n"))
}

func formatName(name string) string { return sanitize.FormatInlineCode(text.CollapseWhitespace(name)) }

// formatList returns heading and one line for each item, or nothing if items is empty.
func formatList(heading string, items []string) []string {
	if len(items) == 0 {
		return nil
	}
	lines := []string{heading}
	for _, item := range items {
		lines = append(lines, "- "+text.CollapseWhitespace(item))
	}
	return lines
}

func formatCheckRemedy(check task.CheckResult) string {
	name := formatName(check.Name)
	switch check.Status {
	case task.CheckHostBlocked:
		if len(check.BlockedHosts) == 0 {
			return name + " fails after the sandbox blocked a host. Allow it with `allow-hosts`."
		}
		return fmt.Sprintf("%s fails after the sandbox blocked %s. Allow it with `%s`.", name, check.BlockedHosts[0].Host, check.BlockedHosts[0].Option)
	case task.CheckToolMissing:
		return name + " needs a tool that is missing. Install it in a step before afk, or in `setup`."
	case task.CheckTimedOut:
		return name + " times out on the unmodified base branch. Fix it there, or raise `check-timeout`."
	case task.CheckFailsOnBase:
		return name + " fails on the unmodified base branch. Fix it there, or name other commands in `setup` and `verify`."
	}
	return name + " both failed and passed on the same files. Make it reliable, or remove it from `verify`."
}
