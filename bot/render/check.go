package render

import (
	"cmp"
	"strings"
	"time"

	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/text"
)

// Verdict is the result of `afk check`.
type Verdict string

// The verdicts. afk returns a change with VerdictFailed to the agent instead of opening a pull request.
const (
	VerdictReady  Verdict = "ready"
	VerdictDraft  Verdict = "draft"
	VerdictFailed Verdict = "failed"
)

// CheckReport is the result of `afk check`. Its JSON form is a public interface, which docs/commands.md describes.
type CheckReport struct {
	Verdict             Verdict             `json:"verdict"`
	Reasons             []string            `json:"reasons"`
	Base                string              `json:"base"`
	MergeBase           string              `json:"merge_base"`
	ChangedFileCount    int                 `json:"changed_file_count"`
	RejectedFiles       []rejectedFileEntry `json:"rejected_files"`
	Checks              []checkEntry        `json:"checks"`
	RestoredTests       *checkEntry         `json:"restored_tests"`
	ChangedExpectations []string            `json:"changed_expectations"`
	NewTests            string              `json:"new_tests"`
	LeftToCI            []deferredStepEntry `json:"left_to_ci"`
}

type rejectedFileEntry struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
}

type deferredStepEntry struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
	Remedy string `json:"remedy"`
}

type checkEntry struct {
	Name               string   `json:"name"`
	Status             string   `json:"status"`
	DurationSeconds    float64  `json:"duration_seconds"`
	PassedTestCount    int      `json:"passed_test_count"`
	SkippedTestCount   int      `json:"skipped_test_count"`
	FailedTests        []string `json:"failed_tests"`
	FlakyTests         []string `json:"flaky_tests"`
	TestsFailingOnBase []string `json:"tests_failing_on_base"`
	BlockedHosts       []string `json:"blocked_hosts"`
	Output             string   `json:"output"`

	summary string // the text form of the status, test counts and duration
}

var checkStatusIDs = map[task.CheckStatus]string{
	task.CheckPassed: "passed", task.CheckRegressed: "failed", task.CheckFailsOnBase: "fails-on-base", task.CheckFlaky: "flaky",
	task.CheckHostBlocked: "host-blocked", task.CheckToolMissing: "tool-missing", task.CheckTimedOut: "timed-out",
}

var newTestResultIDs = map[task.NewTestResult]string{
	"": "not-run", task.NoNewTests: "none", task.NewTestsFailOnBase: "fail-without-change",
	task.NewTestsPassOnBase: "pass-without-change", task.BaseFailsWithoutNewTests: "base-fails",
}

var newTestResultTexts = map[string]string{
	"fail-without-change": "The new tests fail without the change, as expected.",
	"pass-without-change": "The new tests pass without the change, so they do not show that it works.",
	"base-fails":          "The checks fail without the change, with or without the new tests.",
}

var verdictTexts = map[Verdict]string{
	VerdictReady:  "Ready: a pull request with this change would be ready for review.",
	VerdictDraft:  "Not ready: a pull request with this change would be a draft.",
	VerdictFailed: "Not ready: afk would return this change to the agent.",
}

// NewCheckReport describes attempt, which must have been validated against mergeBase. Its lists are never nil.
func NewCheckReport(verdict Verdict, base, mergeBase string, attempt task.Attempt) CheckReport {
	result, d := *attempt.Validation, document{limits: noTruncation}
	report := CheckReport{
		Verdict: verdict, Base: base, MergeBase: mergeBase, ChangedFileCount: len(attempt.Files) + attempt.OmittedFileCount,
		Checks: mapSlice(result.Checks, newCheckEntry), ChangedExpectations: copyStrings(result.ChangedExpectations), NewTests: newTestResultIDs[result.NewTestResult],
		RejectedFiles: mapSlice(attempt.RejectedFiles, func(r task.FileRejection) rejectedFileEntry { return rejectedFileEntry{r.Path, r.Reason} }),
		LeftToCI: mapSlice(result.DeferredSteps, func(step task.DeferredStep) deferredStepEntry {
			return deferredStepEntry{step.Name, step.Reason, step.Remedy}
		}),
		Reasons: append(mapSlice(attempt.RejectedFiles, func(r task.FileRejection) string {
			return "The publish gate rejects " + d.formatCode(r.Path) + ", so the checks ran without that change: " + strings.TrimSuffix(r.Reason, ".") + "."
		}), d.listUnverifiedReasons(result)...),
	}
	if result.RestoredTestsResult != nil {
		report.RestoredTests = new(newCheckEntry(*result.RestoredTestsResult))
	}
	return report
}

func newCheckEntry(c task.CheckResult) checkEntry {
	return checkEntry{
		Name: c.Name, Status: checkStatusIDs[c.Status], DurationSeconds: c.Duration.Round(time.Millisecond).Seconds(), Output: string(c.Output),
		PassedTestCount: c.PassedTestCount, SkippedTestCount: c.SkippedTestCount,
		FailedTests: copyStrings(c.FailedTests), FlakyTests: copyStrings(c.FlakyTests), TestsFailingOnBase: copyStrings(c.TestsFailingOnBase),
		BlockedHosts: mapSlice(c.BlockedHosts, func(h task.BlockedHost) string { return h.Host }),
		summary:      cmp.Or(checkStatusTexts[c.Status], string(c.Status)) + formatTestCounts(c) + ", " + formatDuration(c.Duration),
	}
}

func mapSlice[T, U any](items []T, convert func(T) U) []U {
	converted := make([]U, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

func copyStrings(items []string) []string { return append([]string{}, items...) }

// FormatCheckReport returns r as plain text that ends with the verdict. Untrusted text is indented, so it cannot imitate a heading.
// The caller must still escape each line for its destination.
func FormatCheckReport(r CheckReport) string {
	d := document{limits: noTruncation}
	if base := text.CollapseWhitespace(r.Base); r.ChangedFileCount == 0 {
		d.writeLine("The working tree has no change against %s (merge base %.7s). afk validated it unchanged.", base, r.MergeBase)
	} else {
		d.writeLine("%s changed against %s (merge base %.7s).", formatCount(r.ChangedFileCount, "file"), base, r.MergeBase)
	}
	var failingOnBase, flaky []string
	for _, c := range r.Checks {
		d.writePlainOutput("Output of ", c)
		failingOnBase, flaky = append(failingOnBase, c.TestsFailingOnBase...), append(flaky, c.FlakyTests...)
	}
	if r.RestoredTests != nil {
		d.writePlainOutput("Output, with the base's tests and configuration restored, of ", *r.RestoredTests)
	}
	d.writePlainList("Checks:", mapSlice(r.Checks, func(c checkEntry) string { return c.Name + ": " + c.summary }))
	for _, c := range r.Checks {
		d.writePlainList("Failed tests of "+d.formatCode(c.Name)+":", c.FailedTests)
	}
	d.writePlainList("Changed expectations (the base's versions of these tests fail on the new code):", r.ChangedExpectations)
	d.writePlainList("Unedited tests that also fail on the base branch:", failingOnBase)
	d.writePlainList("Flaky tests, which failed and then passed on the same files:", flaky)
	d.writePlainList("Left to CI:", mapSlice(r.LeftToCI, func(step deferredStepEntry) string {
		return step.Name + ": " + task.DeferredStep{Reason: step.Reason, Remedy: step.Remedy}.Describe()
	}))
	if line := newTestResultTexts[r.NewTests]; line != "" {
		d.writeParagraph("%s", line)
	}
	d.writeParagraph("%s", verdictTexts[r.Verdict])
	d.writePlainItems(r.Reasons)
	return d.out.String()
}

func (d *document) writePlainOutput(heading string, c checkEntry) {
	if output := strings.TrimSpace(text.NormalizeNewlines(c.Output)); output != "" {
		d.writeParagraph("%s%s:\n  | %s", heading, d.formatCode(c.Name), strings.ReplaceAll(output, "\n", "\n  | "))
	}
}

func (d *document) writePlainList(heading string, items []string) {
	if len(items) > 0 {
		d.writeParagraph("%s", heading)
		d.writePlainItems(items)
	}
}

func (d *document) writePlainItems(items []string) {
	for _, item := range items {
		d.writeLine("  - %s", text.CollapseWhitespace(item))
	}
}
