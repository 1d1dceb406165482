package task

import (
	"time"
)

// Attempt is one agent session on a task, from a clean checkout. AgentReport
// holds the agent's statements; the other fields are afk's observations.
type Attempt struct {
	AgentReport      AgentReport       `json:"said"`
	PlanReused       bool              `json:"resumed,omitempty"` // the plan was accepted in an earlier iteration
	CrashOutput      UntrustedText     `json:"crash,omitempty"`
	Remediations     []Remediation     `json:"remediations,omitempty"`
	Tree             string            `json:"tree,omitempty"`  // after the publish gate
	Files            []FileChange      `json:"files,omitempty"` // relative to the base branch; at most MaxFilesListed
	OmittedFileCount int               `json:"moreFiles,omitempty"`
	RejectedFiles    []FileRejection   `json:"leftOut,omitempty"`
	BlockedHosts     []BlockedHost     `json:"hosts,omitempty"`
	Validation       *ValidationResult `json:"proof,omitempty"`
	FailureReason    string            `json:"failure,omitempty"` // empty unless the attempt failed
	StartedAt        time.Time         `json:"started"`
	EndedAt          time.Time         `json:"ended"`
	CostUSD          float64           `json:"costUSD"`
}

// MaxFilesListed is the maximum length of Attempt.Files.
const MaxFilesListed = 200

// FileChange is one file of a change.
type FileChange struct {
	Path    string `json:"path"`
	Added   int    `json:"added"` // lines
	Removed int    `json:"removed"`
}

// Remediation is one cycle of returning validation failures to the agent.
type Remediation struct {
	At         time.Time       `json:"at"`
	Failures   []UntrustedText `json:"faults"`
	FixSummary UntrustedText   `json:"fix,omitempty"`
	Passed     bool            `json:"passed,omitempty"`
}

// FileRejection is a file that the publish gate excluded from the commit.
type FileRejection struct {
	Path   string `json:"path"`
	Reason string `json:"why"`
}

// BlockedHost is a host that the proxy blocked, and the option that would allow it.
type BlockedHost struct {
	Host   string `json:"host"`
	Option string `json:"option"`
}

// CalledDone reports whether the agent ended its turn with `done`, and then exited cleanly.
func (a Attempt) CalledDone() bool {
	return a.AgentReport.FinalCall.Kind == FinalCallDone && a.CrashOutput == ""
}

// IsComplete reports whether the agent called `done` with no remaining work.
func (a Attempt) IsComplete() bool {
	return a.CalledDone() && a.AgentReport.FinalCall.RemainingWork == ""
}

// RepeatsFailedTree reports whether a has the same tree as failed, and that tree failed validation.
func (a Attempt) RepeatsFailedTree(failed Attempt) bool {
	return a.Tree == failed.Tree && failed.Validation != nil && failed.Validation.HasTreeFailures()
}

// FormatCritique returns the agent's critique followed by FailureReason.
func (a Attempt) FormatCritique() UntrustedText {
	switch {
	case a.FailureReason == "":
		return a.AgentReport.FinalCall.Critique
	case a.AgentReport.FinalCall.Critique == "":
		return UntrustedText(a.FailureReason)
	}
	return a.AgentReport.FinalCall.Critique + " (" + UntrustedText(a.FailureReason) + ")"
}

// UntrustedText is text from an agent or an issue. It is never used as
// evidence, and must be escaped before it is displayed.
type UntrustedText string

// Plan is the plan that an agent submits before it edits files.
type Plan struct {
	Goal       UntrustedText   `json:"goal"`
	Criteria   []UntrustedText `json:"criteria"`
	Approach   UntrustedText   `json:"approach"`
	Tasks      []UntrustedText `json:"tasks"`
	EpisodeIDs []string        `json:"recalled,omitempty"` // the recalled episodes that the plan used
	At         time.Time       `json:"at"`
}

// Confidence is an agent's confidence in a decision.
type Confidence string

// The levels of confidence.
const (
	ConfidenceHigh   Confidence = "high"
	ConfidenceMedium Confidence = "medium"
	ConfidenceLow    Confidence = "low"
)

// Decision is a choice that an agent made without asking a maintainer.
type Decision struct {
	Question    UntrustedText   `json:"question"`
	Decision    UntrustedText   `json:"decision"`
	Rationale   UntrustedText   `json:"rationale"`
	Assumptions []UntrustedText `json:"assumptions,omitempty"`
	Confidence  Confidence      `json:"confidence"`
	At          time.Time       `json:"at"`
}

// Severity is the importance of a finding.
type Severity string

// The levels of severity.
const (
	SeverityCritical Severity = "critical"
	SeverityHigh     Severity = "high"
	SeverityMedium   Severity = "medium"
	SeverityLow      Severity = "low"
)

// IsBlocking reports whether a finding of this severity requires remediation.
func (s Severity) IsBlocking() bool { return s == SeverityCritical || s == SeverityHigh }

// Finding is a defect that an agent reported in a change.
type Finding struct {
	Severity Severity      `json:"severity"`
	File     UntrustedText `json:"file,omitempty"`
	Line     int           `json:"line,omitempty"`
	Text     UntrustedText `json:"text"`
}

// FinalCallKind is the `afk agent` command with which an agent ended its turn.
type FinalCallKind string

// The kinds of final call.
const (
	FinalCallNone   FinalCallKind = "" // the agent stopped without a final call
	FinalCallDone   FinalCallKind = "done"
	FinalCallAsk    FinalCallKind = "ask"
	FinalCallGiveUp FinalCallKind = "give-up"
)

// FinalCall holds the arguments of the command that ended an agent's turn.
type FinalCall struct {
	Kind          FinalCallKind   `json:"kind,omitempty"`
	Title         UntrustedText   `json:"title,omitempty"`
	Summary       UntrustedText   `json:"summary,omitempty"`
	RemainingWork UntrustedText   `json:"remaining,omitempty"`
	Critique      UntrustedText   `json:"critique,omitempty"`
	Evidence      []UntrustedText `json:"evidence,omitempty"` // for each criterion, in the plan's order
	Question      UntrustedText   `json:"question,omitempty"`
	Options       []UntrustedText `json:"options,omitempty"` // the first is the agent's recommendation
}

// AgentReport is everything that one agent reported through `afk agent` commands.
type AgentReport struct {
	Plan        *Plan                    `json:"plan,omitempty"`
	Decisions   []Decision               `json:"decisions,omitempty"`
	Findings    []Finding                `json:"findings,omitempty"`
	Replies     map[string]UntrustedText `json:"replies,omitempty"` // by feedback ID
	HookDenials []UntrustedText          `json:"denials,omitempty"` // each denied action and the reason
	FinalCall   FinalCall                `json:"ending"`
}
