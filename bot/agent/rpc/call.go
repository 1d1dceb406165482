// Package rpc defines the protocol between afk and an agent or its hooks: the
// calls, their limits, and the state that they change. State does no I/O and is
// JSON-serializable, so it can be served over a socket or stored in a file.
package rpc

import (
	"slices"
	"strings"

	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/text"
)

// Role selects whether an agent implements or reviews a change.
type Role string

// The values of $AFK_ROLE.
const (
	RoleWork   Role = "work"
	RoleReview Role = "review"
)

// Call is one request to afk. Exactly one field is set.
type Call struct {
	Plan        *task.Plan          `json:"plan,omitempty"`
	Decision    *task.Decision      `json:"decision,omitempty"`
	Finding     *task.Finding       `json:"finding,omitempty"`
	SearchQuery *task.UntrustedText `json:"recall,omitempty"`
	Reply       *Reply              `json:"reply,omitempty"`
	FinalCall   *task.FinalCall     `json:"ending,omitempty"`

	// The hooks send these.
	Started  bool    `json:"started,omitempty"`
	Denial   *Denial `json:"denial,omitempty"`
	Stopping bool    `json:"stopping,omitempty"` // the response is the reason to block the stop, or empty
}

// Reply answers one feedback item.
type Reply struct {
	ID   string             `json:"id"`
	Text task.UntrustedText `json:"text"`
}

// Denial is a denied tool call.
type Denial struct {
	Subject string `json:"subject"` // the command, or the tool and its path
	Reason  string `json:"reason"`
}

// Sender sends a call and returns afk's response. The error for a rejected call
// tells the agent how to correct it.
type Sender func(Call) (string, error)

// Text over these limits is truncated.
const (
	// MaxSummaryBytes is the size limit of the longest text, `done --summary`.
	MaxSummaryBytes = 400 << 10

	maxTextBytes = 16 << 10 // any other free text
	maxItemBytes = 2 << 10  // one entry of a list
	maxNameBytes = 256      // a title, an ID or a denied command
)

// A call over one of these limits is rejected.
const (
	maxCallBytes     = 2 << 20 // as sent on the socket
	maxItemCount     = 100     // entries of one list
	maxLogEntryCount = 500     // decisions and findings together
	maxLogBytes      = 1 << 20 // decisions, findings and replies, as JSON
	maxSearchCount   = 50
)

const (
	maxDenialCount      = 50 // later denials are dropped
	maxBlockedStopCount = 3  // per turn
)

// Normalize normalizes the call's text fields and reports whether it truncated any to its limit.
func (c *Call) Normalize() (truncated bool) {
	if p := c.Plan; p != nil {
		normalizeText(&truncated, maxTextBytes, &p.Goal, &p.Approach)
		p.Criteria, p.Tasks, p.EpisodeIDs = normalizeList(&truncated, p.Criteria), normalizeList(&truncated, p.Tasks), normalizeList(&truncated, p.EpisodeIDs)
	}
	if d := c.Decision; d != nil {
		normalizeText(&truncated, maxTextBytes, &d.Question, &d.Decision, &d.Rationale)
		d.Assumptions = normalizeList(&truncated, d.Assumptions)
		d.Confidence = normalizeKeyword(&truncated, d.Confidence)
	}
	if f := c.Finding; f != nil {
		normalizeText(&truncated, maxTextBytes, &f.Text)
		normalizeText(&truncated, maxItemBytes, &f.File)
		f.Severity = normalizeKeyword(&truncated, f.Severity)
	}
	if c.SearchQuery != nil {
		normalizeText(&truncated, maxItemBytes, c.SearchQuery)
	}
	if r := c.Reply; r != nil {
		normalizeText(&truncated, maxNameBytes, &r.ID)
		normalizeText(&truncated, maxTextBytes, &r.Text)
	}
	if e := c.FinalCall; e != nil {
		normalizeText(&truncated, MaxSummaryBytes, &e.Summary)
		normalizeText(&truncated, maxTextBytes, &e.RemainingWork, &e.Critique, &e.Question)
		normalizeText(&truncated, maxNameBytes, &e.Title)
		e.Options = normalizeList(&truncated, e.Options)
		for i := range e.Evidence { // an empty entry is kept, so that indexes match the plan's criteria
			normalizeText(&truncated, maxItemBytes, &e.Evidence[i])
		}
	}
	if d := c.Denial; d != nil {
		normalizeText(&truncated, maxNameBytes, &d.Subject)
		normalizeText(&truncated, maxItemBytes, &d.Reason)
	}
	return truncated
}

func normalizeText[T ~string](truncated *bool, limit int, fields ...*T) {
	for _, f := range fields {
		s := strings.ToValidUTF8(string(*f), "\uFFFD")
		s = strings.TrimSpace(strings.ReplaceAll(s, "\r\n", "\n"))
		*truncated = *truncated || len(s) > limit
		*f = T(strings.Clone(text.Truncate(s, limit))) // the clone releases the truncated part
	}
}

func normalizeList[T ~string](truncated *bool, list []T) []T {
	var nonEmpty []T
	for _, item := range list {
		if normalizeText(truncated, maxItemBytes, &item); item != "" {
			nonEmpty = append(nonEmpty, item)
		}
	}
	return nonEmpty
}

func normalizeKeyword[T ~string](truncated *bool, word T) T {
	normalizeText(truncated, maxNameBytes, &word)
	return T(strings.ToLower(string(word)))
}

func exceedsItemLimit(lists ...[]task.UntrustedText) bool {
	return slices.ContainsFunc(lists, func(l []task.UntrustedText) bool { return len(l) > maxItemCount })
}
