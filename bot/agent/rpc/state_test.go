package rpc

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"github.com/afk/afk/bot/task"
)

func newPlanCall(modify func(*task.Plan)) Call {
	p := task.Plan{Goal: "g", Criteria: []task.UntrustedText{"c1", "c2"}, Approach: "a", Tasks: []task.UntrustedText{"t"}}
	if modify != nil {
		modify(&p)
	}
	return Call{Plan: &p}
}

func newDecisionCall(question string, confidence task.Confidence) Call {
	return Call{Decision: &task.Decision{Question: task.UntrustedText(question), Decision: "d", Rationale: "r", Confidence: confidence}}
}

func newFinalCall(call task.FinalCall) Call { return Call{FinalCall: &call} }

func requireAccepted(t *testing.T, s *State, calls ...Call) {
	t.Helper()
	for _, c := range calls {
		if _, err := s.HandleCall(c, Dependencies{}); err != nil {
			t.Fatal(err)
		}
	}
}

func encodeJSON(t *testing.T, v any) string {
	t.Helper()
	data, err := json.Marshal(v)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestHandleCallRejectsInvalidCallWithoutStateChange(t *testing.T) {
	planned := State{Role: RoleWork, FeedbackIDs: []string{"r1", "r2"}, Report: task.AgentReport{Plan: newPlanCall(nil).Plan}}
	worker, reviewer := State{Role: RoleWork}, State{Role: RoleReview}
	blank := task.UntrustedText(" \r\n")
	many := make([]task.UntrustedText, maxItemCount+1)
	for i := range many {
		many[i] = "x"
	}
	for _, c := range []struct {
		state    State
		call     Call
		expected string
	}{
		{worker, Call{}, "--help"},
		{planned, newPlanCall(func(p *task.Plan) { p.Goal = blank }), "--goal"},
		{worker, newPlanCall(func(p *task.Plan) { p.Criteria = []task.UntrustedText{blank} }), "--criterion"},
		{worker, newPlanCall(func(p *task.Plan) { p.Approach = "" }), "--approach"},
		{worker, newPlanCall(func(p *task.Plan) { p.Tasks = nil }), "--task"},
		{worker, newPlanCall(func(p *task.Plan) { p.Tasks = many }), "at most 100"},
		{reviewer, newPlanCall(nil), "a reviewer makes no plan"},
		{worker, newDecisionCall("", task.ConfidenceHigh), "--question"},
		{worker, newDecisionCall("q", "certain"), "high, medium or low"},
		{reviewer, Call{Finding: &task.Finding{Severity: "bad", Text: "x"}}, "--severity"},
		{reviewer, Call{Finding: &task.Finding{Severity: task.SeverityLow}}, "its text"},
		{reviewer, Call{Finding: &task.Finding{Severity: task.SeverityLow, Text: "x", Line: 3}}, "--file"},
		{worker, Call{SearchQuery: &blank}, "a few words"},
		{State{SearchCount: maxSearchCount}, Call{SearchQuery: &many[0]}, "50 times"},
		{worker, Call{Reply: &Reply{ID: "r1", Text: "x"}}, "no feedback to reply to"},
		{planned, Call{Reply: &Reply{ID: "r3", Text: "x"}}, "r1, r2"},
		{planned, Call{Reply: &Reply{ID: "r1"}}, "its text"},
		{worker, newFinalCall(task.FinalCall{Kind: task.FinalCallDone, Summary: "s"}), "afk agent plan"},
		{planned, newFinalCall(task.FinalCall{Kind: task.FinalCallDone}), "--summary"},
		{planned, newFinalCall(task.FinalCall{Kind: task.FinalCallDone, Summary: "s", Evidence: many[:1]}), "it has 2 and you gave 1"},
		{planned, newFinalCall(task.FinalCall{Kind: task.FinalCallDone, Summary: "s", RemainingWork: "r", Evidence: many[:3]}), "you gave 3"},
		{worker, newFinalCall(task.FinalCall{Kind: task.FinalCallAsk}), "the question"},
		{worker, newFinalCall(task.FinalCall{Kind: task.FinalCallAsk, Question: "q", Options: many}), "at most 100"},
		{reviewer, newFinalCall(task.FinalCall{Kind: task.FinalCallAsk, Question: "q"}), "cannot ask"},
		{worker, newFinalCall(task.FinalCall{Kind: task.FinalCallGiveUp}), "--critique"},
		{worker, newFinalCall(task.FinalCall{Kind: "won"}), "done, ask or give-up"},
	} {
		before := encodeJSON(t, c.state)
		if _, err := c.state.HandleCall(c.call, Dependencies{}); err == nil || !strings.Contains(err.Error(), c.expected) {
			t.Errorf("%.200s: HandleCall returned %v; expected an error containing %q", encodeJSON(t, c.call), err, c.expected)
		}
		if after := encodeJSON(t, c.state); after != before {
			t.Errorf("the call rejected with %q changed the state to %s", c.expected, after)
		}
	}
}

func TestHandleCallKeepsAcceptedPlanAfterRejection(t *testing.T) {
	s := State{Role: RoleWork}
	requireAccepted(t, &s, newPlanCall(nil))
	_, err := s.HandleCall(newPlanCall(func(p *task.Plan) { p.Goal = "other" }), Dependencies{CheckPlan: func(task.Plan) error { return errors.New("tried before") }})
	if err == nil || err.Error() != "tried before" || s.Report.Plan.Goal != "g" {
		t.Errorf("HandleCall returned %v with plan %+v; expected the CheckPlan error and the first plan", err, s.Report.Plan)
	}
}

func TestStateRoundTripsThroughJSON(t *testing.T) {
	now := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	forged := newDecisionCall(" q\r\nmore ", " HIGH")
	forged.Decision.At = now.AddDate(1, 0, 0)
	finding := task.Finding{Severity: task.SeverityHigh, Text: "f", File: "a.go", Line: 2}
	saved := encodeJSON(t, State{Role: RoleWork, FeedbackIDs: []string{"r1"}})
	var s State
	for _, c := range []Call{
		newPlanCall(nil), forged, {Finding: &finding}, {Finding: &finding}, {Reply: &Reply{ID: "r1", Text: "fixed"}},
		{Denial: &Denial{"git\npush", "no"}}, {Denial: &Denial{"git push", "never"}},
		newFinalCall(task.FinalCall{Kind: task.FinalCallDone, Summary: "s", Evidence: []task.UntrustedText{" ", "e"}}),
	} {
		s = State{}
		if err := json.Unmarshal([]byte(saved), &s); err != nil {
			t.Fatal(err)
		}
		if _, err := s.HandleCall(c, Dependencies{Now: now}); err != nil {
			t.Fatal(err)
		}
		saved = encodeJSON(t, s)
	}
	expected := task.AgentReport{
		Plan:        newPlanCall(func(p *task.Plan) { p.At = now }).Plan,
		Decisions:   []task.Decision{{Question: "q\nmore", Decision: "d", Rationale: "r", Confidence: task.ConfidenceHigh, At: now}},
		Findings:    []task.Finding{finding},
		Replies:     map[string]task.UntrustedText{"r1": "fixed"},
		HookDenials: []task.UntrustedText{"git push: no"},
		FinalCall:   task.FinalCall{Kind: task.FinalCallDone, Summary: "s", Evidence: []task.UntrustedText{"", "e"}},
	}
	if diff := cmp.Diff(expected, s.CloneReport()); diff != "" {
		t.Error(diff)
	}
}

func TestHandleStopBlocksThreeTimesPerTurn(t *testing.T) {
	s := State{Role: RoleWork}
	countBlockedStops := func() (n int) {
		for range 10 {
			if reason, _ := s.HandleCall(Call{Stopping: true}, Dependencies{}); reason != "" {
				n++
			}
		}
		return n
	}
	if n := countBlockedStops(); n != 3 {
		t.Errorf("blocked %d stops; expected 3", n)
	}
	s.ResetTurn()
	requireAccepted(t, &s, newFinalCall(task.FinalCall{Kind: task.FinalCallGiveUp, Critique: "c"}))
	if n := countBlockedStops(); n != 0 {
		t.Errorf("blocked %d stops after give-up; expected 0", n)
	}
	s.ResetTurn()
	if n := countBlockedStops(); n != 3 {
		t.Errorf("blocked %d stops in a later turn; expected 3", n)
	}
}

func TestHandleCallTruncatesLongText(t *testing.T) {
	s := State{Role: RoleReview}
	long := task.UntrustedText(strings.Repeat("é", MaxSummaryBytes))
	requireAccepted(t, &s, newFinalCall(task.FinalCall{Kind: task.FinalCallDone, Summary: long, Title: "x" + long}))
	e := s.Report.FinalCall
	if len(e.Summary) > MaxSummaryBytes || len(e.Summary) < MaxSummaryBytes-10 || len(e.Title) > maxNameBytes || !utf8.ValidString(string(e.Title)) {
		t.Errorf("summary has %d bytes, title = %q; expected both truncated to their limits", len(e.Summary), e.Title)
	}
}

func TestFullLogAcceptsFirstBlockingFinding(t *testing.T) {
	for name, padding := range map[string]string{"many": "", "large": strings.Repeat("x", maxTextBytes)} {
		s := State{Role: RoleReview}
		var err error
		for i := range 2 * maxLogEntryCount {
			_, err = s.HandleCall(newDecisionCall(fmt.Sprint(i, padding), task.ConfidenceHigh), Dependencies{})
			requireAccepted(t, &s, Call{Denial: &Denial{Subject: fmt.Sprint(i)}})
		}
		if err == nil || len(s.Report.Decisions) > maxLogEntryCount || len(s.Report.HookDenials) > maxDenialCount || len(encodeJSON(t, s.Report.Decisions)) > maxLogBytes+maxLogEntryCount {
			t.Errorf("%s: %d decisions, %d denials, last error %v; expected counts within the limits and an error", name, len(s.Report.Decisions), len(s.Report.HookDenials), err)
		}
		requireAccepted(t, &s, Call{Finding: &task.Finding{Severity: task.SeverityCritical, Text: task.UntrustedText("f" + padding)}})
		if len(s.Report.Findings) != 1 {
			t.Errorf("%s: a full log dropped the only blocking finding", name)
		}
	}
}

func FuzzHandleCall(f *testing.F) {
	f.Add(`{"ending":{"kind":"done","summary":"s"}}`)
	f.Add(`{"plan":{"goal":"g","criteria":["c"],"approach":"a","tasks":["t"]},"stopping":true}`)
	f.Add(`{"reply":{"id":"r1","text":"x"}}`)
	f.Fuzz(func(t *testing.T, wire string) {
		var c Call
		if json.Unmarshal([]byte(wire), &c) != nil {
			return
		}
		s := State{Role: RoleWork, FeedbackIDs: []string{"r1"}}
		_, _ = s.HandleCall(c, Dependencies{})
		if s.Report.FinalCall.Kind == task.FinalCallDone {
			t.Errorf("done was accepted without a plan: %s", wire)
		}
	})
}
