package task

import (
	"slices"
	"strings"
	"time"
)

// ValidationResult is what afk observed when it validated a tree.
type ValidationResult struct {
	Checks []CheckResult `json:"checks,omitempty"`
	// UnverifiedReasons explain why validation is inconclusive although the agent is not at fault; each
	// forces a draft. They are rendered as Markdown, so callers must escape any untrusted text in them.
	UnverifiedReasons []string `json:"doubts,omitempty"`
	// RestoredTestsResult is the first check to fail with the base branch's tests restored, or else one that passed.
	RestoredTestsResult *CheckResult  `json:"guarded,omitempty"`
	NewTestResult       NewTestResult `json:"bite,omitempty"`
	Reviewed            bool          `json:"reviewed,omitempty"`
	ReviewSummary       UntrustedText `json:"review,omitempty"`
	Findings            []Finding     `json:"findings,omitempty"` // from the reviewing agent and afk, never the implementing agent

	// ChangedExpectations names the base branch's versions of edited tests that fail on the new code.
	ChangedExpectations []string       `json:"changedExpectations,omitempty"`
	DeferredSteps       []DeferredStep `json:"deferredSteps,omitempty"`
	SharedPorts         []int          `json:"sharedPorts,omitempty"` // of host services that the agent could also reach
}

// CheckResult is the result of one check command.
type CheckResult struct {
	Name         string        `json:"name"`
	Status       CheckStatus   `json:"verdict"`
	Duration     time.Duration `json:"took"`
	Output       UntrustedText `json:"output,omitempty"` // an excerpt; empty if the check passed
	BlockedHosts []BlockedHost `json:"hosts,omitempty"`
	// IsCommitMessageHook marks a commit-msg hook, whose status does not depend only on the tree.
	IsCommitMessageHook bool `json:"ofMessage,omitempty"`

	// These are set if the check gives a per-test report. Only FailedTests are attributed to the change.
	PassedTestCount    int      `json:"passedTests,omitempty"`
	SkippedTestCount   int      `json:"skippedTests,omitempty"`
	FailedTests        []string `json:"failedTests,omitempty"`
	FlakyTests         []string `json:"flakyTests,omitempty"`
	TestsFailingOnBase []string `json:"testsFailingOnBase,omitempty"`
}

// DescribeFailure returns the failed tests' names, if known, and the output.
func (c CheckResult) DescribeFailure() UntrustedText {
	if len(c.FailedTests) == 0 {
		return c.Output
	}
	return UntrustedText("Failed tests:\n"+strings.Join(c.FailedTests, "\n")+"\n\n") + c.Output
}

// CheckStatus classifies a check's result. The values are stored; package render supplies the display text.
type CheckStatus string

// The check statuses. Only CheckRegressed is attributed to the agent.
const (
	CheckPassed      CheckStatus = "passed"
	CheckRegressed   CheckStatus = "failed"
	CheckFailsOnBase CheckStatus = "fails on the base too"
	CheckFlaky       CheckStatus = "flaky"
	CheckHostBlocked CheckStatus = "needs a refused host"
	CheckToolMissing CheckStatus = "its tool is missing"
	CheckTimedOut    CheckStatus = "timed out" // on the base too
)

// NewTestResult is the result of running a change's new tests on the base branch's code.
type NewTestResult string

// The results for new tests. The zero value means that they were not examined.
const (
	NewTestsFailOnBase       NewTestResult = "fail"
	NewTestsPassOnBase       NewTestResult = "pass"
	BaseFailsWithoutNewTests NewTestResult = "base fails"
	NoNewTests               NewTestResult = "no tests"
)

// BlockingFailures returns the regressed checks and blocking findings as feedback.
func (v ValidationResult) BlockingFailures() []Feedback {
	var failures []Feedback
	for _, check := range v.Checks {
		if check.Status == CheckRegressed {
			failures = append(failures, Feedback{Kind: FeedbackCheckFailure, Subject: UntrustedText(check.Name), Text: check.DescribeFailure()})
		}
	}
	for _, finding := range v.Findings {
		if finding.Severity.IsBlocking() {
			failures = append(failures, Feedback{
				Kind: FeedbackReviewFinding, Subject: UntrustedText(finding.Severity), Text: finding.Text, Path: finding.File, Line: finding.Line,
			})
		}
	}
	return failures
}

// IsVerified reports whether at least one check ran, all passed, and nothing is blocking or unverified.
func (v ValidationResult) IsVerified() bool {
	return len(v.Checks) > 0 && len(v.UnverifiedReasons) == 0 && len(v.BlockingFailures()) == 0 &&
		!slices.ContainsFunc(v.Checks, func(c CheckResult) bool { return c.Status != CheckPassed })
}

// HasTreeFailures reports whether the same tree would fail again with any commit message.
func (v ValidationResult) HasTreeFailures() bool {
	v.Checks = slices.DeleteFunc(slices.Clone(v.Checks), func(c CheckResult) bool { return c.IsCommitMessageHook })
	return len(v.BlockingFailures()) > 0
}

// DeferredStep is a step of the repository's CI that afk did not run.
type DeferredStep struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
	Remedy string `json:"-"` // a sentence on how to make it run, if it can
}

// Describe returns the reason, followed by the remedy if there is one.
func (s DeferredStep) Describe() string { return strings.TrimSuffix(s.Reason+". "+s.Remedy, ". ") }
