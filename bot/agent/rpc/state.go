package rpc

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/text"
)

// State is the accumulated result of one agent's calls.
type State struct {
	Role        Role             `json:"role"`
	FeedbackIDs []string         `json:"feedback_ids,omitempty"` // the valid IDs for a Reply
	Report      task.AgentReport `json:"said"`

	HookCalled       bool `json:"hooked,omitempty"`  // in this turn
	BlockedStopCount int  `json:"returns,omitempty"` // in this turn
	SearchCount      int  `json:"recalls,omitempty"`
	LogBytes         int  `json:"note_bytes,omitempty"`
}

// Dependencies holds what HandleCall needs besides the State. Either function may be nil.
type Dependencies struct {
	Now            time.Time
	CheckPlan      func(task.Plan) error
	SearchEpisodes func(query string) string
}

// ResetTurn clears the per-turn fields: the final call, HookCalled and BlockedStopCount.
func (s *State) ResetTurn() {
	s.Report.FinalCall, s.HookCalled, s.BlockedStopCount = task.FinalCall{}, false, 0
}

// CloneReport returns a copy of the report that later calls do not modify.
func (s *State) CloneReport() task.AgentReport {
	report := s.Report
	report.Decisions = slices.Clone(report.Decisions)
	report.Findings = slices.Clone(report.Findings)
	report.HookDenials = slices.Clone(report.HookDenials)
	report.Replies = maps.Clone(report.Replies)
	return report
}

// HandleCall applies c and returns the response for the agent. A rejected call leaves the state unchanged.
func (s *State) HandleCall(c Call, deps Dependencies) (string, error) {
	c.Normalize()
	switch {
	case c.Plan != nil:
		return s.handlePlan(*c.Plan, deps)
	case c.Decision != nil:
		return s.handleDecision(*c.Decision, deps.Now)
	case c.Finding != nil:
		return s.handleFinding(*c.Finding)
	case c.SearchQuery != nil:
		return s.handleSearch(*c.SearchQuery, deps)
	case c.Reply != nil:
		return s.handleReply(*c.Reply)
	case c.FinalCall != nil:
		return s.handleFinalCall(*c.FinalCall)
	case c.Stopping:
		s.HookCalled = true
		return s.handleStop(), nil
	case c.Started:
		s.HookCalled = true
		return "", nil
	case c.Denial != nil:
		s.recordDenial(*c.Denial)
		return "", nil
	}
	return "", errors.New("the call is empty; `afk agent --help` lists the calls")
}

func (s *State) handlePlan(p task.Plan, deps Dependencies) (string, error) {
	switch {
	case s.Role == RoleReview:
		return "", errors.New("a reviewer makes no plan; report with `afk agent finding`, then `afk agent done`")
	case p.Goal == "":
		return "", errors.New("a plan needs --goal: what will be true when the work is done")
	case len(p.Criteria) == 0:
		return "", errors.New("a plan needs at least one --criterion that a reviewer can check")
	case p.Approach == "":
		return "", errors.New("a plan needs --approach: how you will reach the goal")
	case len(p.Tasks) == 0:
		return "", errors.New("a plan needs at least one --task")
	case exceedsItemLimit(p.Criteria, p.Tasks) || len(p.EpisodeIDs) > maxItemCount:
		return "", fmt.Errorf("a plan takes at most %d each of --criterion, --task and --recall; merge some", maxItemCount)
	}
	p.At = deps.Now
	if deps.CheckPlan != nil {
		if err := deps.CheckPlan(p); err != nil {
			return "", err
		}
	}
	s.Report.Plan = &p
	return "Plan accepted.", nil
}

func (s *State) handleDecision(d task.Decision, now time.Time) (string, error) {
	switch {
	case d.Question == "" || d.Decision == "" || d.Rationale == "":
		return "", errors.New("a decision needs --question, --decision and --rationale")
	case !slices.Contains([]task.Confidence{task.ConfidenceHigh, task.ConfidenceMedium, task.ConfidenceLow}, d.Confidence):
		return "", errors.New("a decision needs --confidence high, medium or low")
	case exceedsItemLimit(d.Assumptions):
		return "", fmt.Errorf("a decision takes at most %d of --assumption; merge some", maxItemCount)
	}
	d.At = now
	if err := s.reserveLogSpace(d); err != nil {
		return "", err
	}
	s.Report.Decisions = append(s.Report.Decisions, d)
	return "Decision recorded.", nil
}

func (s *State) handleFinding(f task.Finding) (string, error) {
	switch {
	case !slices.Contains([]task.Severity{task.SeverityCritical, task.SeverityHigh, task.SeverityMedium, task.SeverityLow}, f.Severity):
		return "", errors.New("a finding needs --severity critical, high, medium or low")
	case f.Text == "":
		return "", errors.New("a finding needs its text, after the flags")
	case f.Line < 0 || f.Line > 0 && f.File == "":
		return "", errors.New("--line needs --file, and counts from 1")
	}
	if !slices.Contains(s.Report.Findings, f) {
		// A full log must not turn a failed review into a passed one.
		isFirstBlocking := f.Severity.IsBlocking() && !slices.ContainsFunc(s.Report.Findings, isBlockingFinding)
		if err := s.reserveLogSpace(f); err != nil && !isFirstBlocking {
			return "", err
		}
		s.Report.Findings = append(s.Report.Findings, f)
	}
	return "Finding recorded.", nil
}

func isBlockingFinding(f task.Finding) bool { return f.Severity.IsBlocking() }

func (s *State) handleReply(r Reply) (string, error) {
	switch {
	case len(s.FeedbackIDs) == 0:
		return "", errors.New("there is no feedback to reply to; put it in the summary of `afk agent done`")
	case !slices.Contains(s.FeedbackIDs, r.ID):
		return "", fmt.Errorf("no feedback has the ID %q; use one of: %s", r.ID, strings.Join(s.FeedbackIDs, ", "))
	case r.Text == "":
		return "", errors.New("a reply needs its text, after the ID")
	}
	if err := s.reserveLogSpace(r); err != nil {
		return "", err
	}
	if s.Report.Replies == nil {
		s.Report.Replies = map[string]task.UntrustedText{}
	}
	s.Report.Replies[r.ID] = r.Text
	return "Reply recorded.", nil
}

// recordDenial records d unless its subject is already recorded.
func (s *State) recordDenial(d Denial) {
	subject := text.CollapseWhitespace(d.Subject) + ": "
	isDuplicate := slices.ContainsFunc(s.Report.HookDenials, func(t task.UntrustedText) bool { return strings.HasPrefix(string(t), subject) })
	if !isDuplicate && len(s.Report.HookDenials) < maxDenialCount {
		s.Report.HookDenials = append(s.Report.HookDenials, task.UntrustedText(subject+d.Reason))
	}
}

// reserveLogSpace adds the size of entry to LogBytes, or returns an error if the log is full.
func (s *State) reserveLogSpace(entry any) error {
	encoded, err := json.Marshal(entry)
	if err != nil {
		return err
	}
	if len(s.Report.Decisions)+len(s.Report.Findings) >= maxLogEntryCount || s.LogBytes+len(encoded) > maxLogBytes {
		return fmt.Errorf("the log is full (%d entries or %d KiB); put the rest in the summary of `afk agent done`",
			maxLogEntryCount, maxLogBytes>>10)
	}
	s.LogBytes += len(encoded)
	return nil
}

func (s *State) handleSearch(query task.UntrustedText, deps Dependencies) (string, error) {
	switch {
	case query == "":
		return "", errors.New("recall needs a few words to search for")
	case s.SearchCount >= maxSearchCount:
		return "", fmt.Errorf("an attempt may search %d times; continue with the results that you have", maxSearchCount)
	}
	s.SearchCount++
	if deps.SearchEpisodes != nil {
		if episodes := deps.SearchEpisodes(string(query)); episodes != "" {
			return episodes, nil
		}
	}
	return "Nothing matched.", nil
}
