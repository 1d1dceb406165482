package render

import (
	"cmp"
	"fmt"
	"html"
	"slices"
	"strings"

	"github.com/afk/afk/bot/sanitize"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/text"
)

// writeValidationSummary writes the passed check count for a ready pull request, or else the unverified reasons.
func (d *document) writeValidationSummary(v IterationView) {
	if outcome := v.getOutcome(); outcome.Status != task.StatusReady || outcome.AnsweredOnly {
		d.writeUnverifiedReasons(v)
		return
	}
	result, findings := v.getValidationResult(), ""
	if n := len(result.DeferredSteps); n > 0 {
		findings = " " + formatCount(n, "step") + " left to CI."
	}
	if n := len(result.Findings) + len(v.getLastAttempt().AgentReport.Findings); n > 0 {
		findings += " " + formatCount(n, "minor finding") + " to review."
	}
	d.writeParagraph("✅ %s passed on a fresh checkout of %s.%s", formatCount(len(result.Checks), "check"), v.formatCommitLink(), findings)
}

func (d *document) writeUnverifiedReasons(v IterationView) {
	writeListSection(d, "**Why validation is inconclusive**", d.listUnverifiedReasons(v.getValidationResult()), func(reason string) string { return reason })
}

// listUnverifiedReasons returns, as Markdown, why result does not make a pull request ready.
func (d *document) listUnverifiedReasons(result task.ValidationResult) (reasons []string) {
	for _, check := range result.Checks {
		name := d.formatCode(check.Name)
		switch check.Status {
		case task.CheckRegressed:
			reasons = append(reasons, name+" fails with this change.")
		case task.CheckFailsOnBase:
			reasons = append(reasons, name+" also fails on the base branch, so it does not validate this change.")
		case task.CheckFlaky:
			reasons = append(reasons, name+" is flaky: it failed, then passed on the same files.")
		case task.CheckTimedOut:
			reasons = append(reasons, name+" timed out, as it does on the base branch. Fix it, or raise `check-timeout`.")
		case task.CheckToolMissing:
			reasons = append(reasons, name+" needs a tool that is not installed. Install it in a step before afk.")
		case task.CheckHostBlocked:
			reasons = append(reasons, fmt.Sprintf("%s failed after the sandbox blocked %s.", name, d.formatBlockedHost(getFirstBlockedHost(check))))
		}
	}
	for _, reason := range result.UnverifiedReasons {
		reasons = append(reasons, d.truncateTrustedMarkdown(reason))
	}
	return reasons
}

// getFirstBlockedHost tolerates a manually edited journal that lists no host.
func getFirstBlockedHost(check task.CheckResult) task.BlockedHost {
	if len(check.BlockedHosts) == 0 {
		return task.BlockedHost{Host: "a host", Option: "allow-hosts"}
	}
	return check.BlockedHosts[0]
}

func (d *document) formatBlockedHost(h task.BlockedHost) string {
	return d.formatCode(h.Host) + ", which " + d.formatCode(h.Option) + " would allow"
}

func (d *document) writeValidationResults(v IterationView) {
	result := v.getValidationResult()
	if len(result.Checks) == 0 {
		d.writeParagraph("No check completed on %s.", v.formatCommitLink())
	} else {
		d.writeChecksTable(result.Checks, v.formatCommitLink())
	}
	d.writeToleratedResults(result)
	switch restored := result.RestoredTestsResult; {
	case restored == nil:
	case restored.Status == task.CheckPassed:
		d.writeParagraph("✅ The change modifies existing tests or their configuration. The base branch's versions **pass** on the new code too.")
	default:
		d.writeParagraph("⚠️ The change modifies existing tests or their configuration. The base branch's versions **fail** on the new code.")
		d.writeCheckOutputs([]task.CheckResult{*restored})
	}
	switch result.NewTestResult {
	case task.NewTestsFailOnBase:
		d.writeParagraph("✅ The new tests **fail without the change**, as expected.")
	case task.NewTestsPassOnBase:
		d.writeParagraph("⚠️ The new tests **pass without the change**, so they do not show that it works.")
	case task.BaseFailsWithoutNewTests:
		d.writeParagraph("The checks **fail without the change**, with or without the new tests.")
	case task.NoNewTests:
		d.writeParagraph("The change adds or edits **no test file**.")
	}
	if !result.Reviewed {
		d.writeParagraph("No second agent reviewed the change.")
		return
	}
	d.writeParagraph("Review by a second agent:")
	d.writeBlockquote(result.ReviewSummary)
}

// writeChangedExpectations lists the edited tests whose earlier versions fail on the new code.
func (d *document) writeChangedExpectations(result task.ValidationResult) {
	writeListSection(d, "**Changed expectations.** The base branch's versions of these tests fail on the new code:", result.ChangedExpectations, d.formatCode)
}

// writeToleratedResults lists what afk did not see pass, although that alone forces no draft.
func (d *document) writeToleratedResults(result task.ValidationResult) {
	var failing, flaky []string
	for _, check := range result.Checks {
		failing, flaky = append(failing, check.TestsFailingOnBase...), append(flaky, check.FlakyTests...)
	}
	slices.Sort(failing) // several checks may run the same test
	slices.Sort(flaky)
	failing, flaky = slices.Compact(failing), slices.Compact(flaky)
	writeListSection(d, "**Unedited tests that also fail on the base branch**", failing, d.formatCode)
	writeListSection(d, "**Flaky tests**, which failed and then passed on the same files", flaky, d.formatCode)
	writeListSection(d, "**Left to CI**", result.DeferredSteps, func(step task.DeferredStep) string {
		return d.formatCode(step.Name) + ": " + d.escapeInline(task.UntrustedText(step.Reason))
	})
	if len(result.SharedPorts) > 0 {
		d.writeParagraph("⚠️ The checks shared the service on port %s with the agent (`allow-ports`), so they may depend on state that the agent left there.",
			strings.ReplaceAll(strings.Trim(fmt.Sprint(result.SharedPorts), "[]"), " ", ", "))
	}
}

// formatTestCounts returns the counts from a check's per-test report, if it has one.
func formatTestCounts(c task.CheckResult) string {
	if c.PassedTestCount+c.SkippedTestCount == 0 {
		return ""
	}
	counts := " (" + formatCount(c.PassedTestCount, "test") + " passed"
	if c.SkippedTestCount > 0 {
		counts += fmt.Sprintf(", %d skipped", c.SkippedTestCount)
	}
	return counts + ")"
}

func (d *document) writeChecksTable(checks []task.CheckResult, commit string) {
	d.writeParagraph("| Check | Result | Time | Ran on |\n|---|---|---|---|")
	writeItems(d, checks, func(_ int, c task.CheckResult) {
		icon := cmp.Or(map[task.CheckStatus]string{task.CheckPassed: "✅", task.CheckRegressed: "❌"}[c.Status], "⚠️")
		d.writeLine("| %s | %s %s | %s | %s |", d.formatCode(c.Name), icon, cmp.Or(checkStatusTexts[c.Status], string(c.Status))+formatTestCounts(c), formatDuration(c.Duration), commit)
	})
	d.writeCheckOutputs(checks)
}

func (d *document) writeCheckOutputs(checks []task.CheckResult) {
	failed := slices.DeleteFunc(slices.Clone(checks), func(c task.CheckResult) bool { return c.Output == "" })
	writeItems(d, failed, func(_ int, c task.CheckResult) {
		d.writeCollapsed("Output of <code>"+escapeSummaryHTML(c.Name)+"</code>", func() { d.writeCodeBlock(c.DescribeFailure()) })
	})
}

// escapeSummaryHTML escapes name for a <summary> element, where Markdown does not apply.
func escapeSummaryHTML(name string) string {
	return html.EscapeString(sanitize.EscapeCommitText(text.Truncate(text.CollapseWhitespace(name), 80)))
}

// checkStatusTexts holds the display text of the statuses whose stored value is unclear, and cannot be reworded.
var checkStatusTexts = map[task.CheckStatus]string{
	task.CheckFailsOnBase: "also fails on the base branch",
	task.CheckHostBlocked: "needs a blocked host",
	task.CheckToolMissing: "tool not installed",
}
