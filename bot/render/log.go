package render

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/afk/afk/bot/task"
)

// logEntry is one decision in the log, made by the agent or by afk.
type logEntry struct {
	at     time.Time
	title  string
	fields [][2]string // names and rendered values
}

func (d *document) writeCollapsedDecisionLog(v IterationView) {
	if len(v.LatestIteration().Attempts) > 0 {
		d.writeCollapsed("Decision log", func() { d.writeDecisionLog(v) })
	}
}

func (d *document) writeDecisionLog(v IterationView) {
	it := v.LatestIteration()
	d.writeLogHeader(v)

	var entries []logEntry
	remediations, assumptions := 0, 0
	for i, attempt := range it.Attempts {
		entries = append(entries, d.buildLogEntries(*it, i)...)
		remediations += len(attempt.Remediations)
		for _, decision := range attempt.AgentReport.Decisions {
			assumptions += len(decision.Assumptions)
		}
	}
	writeItems(d, entries, func(i int, e logEntry) {
		d.writeParagraph("#### Decision %d: %s\n\n- **Time**: %s", i+1, e.title, e.at.UTC().Format(time.TimeOnly))
		for _, field := range e.fields {
			if field[1] != "" {
				d.writeLine("- **%s**: %s", field[0], field[1])
			}
		}
	})

	d.writeParagraph("#### Final Outcome\n")
	d.writeLine("- **Status**: %s", formatStatus(it.Outcome.Status))
	d.writeLine("- **Human Interventions**: %d", v.CountHumanInterventions())
	d.writeLine("- **Remediation Cycles**: %d", remediations)
	d.writeLine("- **Total Decisions**: %d", len(entries))
	d.writeLine("- **Assumptions Made**: %d", assumptions)
}

func (d *document) writeLogHeader(v IterationView) {
	it := v.LatestIteration()
	d.writeParagraph("- **Flow**: `%s`\n- **Mode**: Autonomous\n- **Started**: %s", v.Branch, formatTimestamp(it.StartedAt))
	if !it.Outcome.At.IsZero() {
		d.writeLine("- **Completed**: %s", formatTimestamp(it.Outcome.At))
	}
	if i := slices.IndexFunc(it.Feedback, task.Feedback.IsFromHuman); i >= 0 {
		d.writeLine("- **Resumed by**: [a comment by %s](%s)", d.formatCode(it.Feedback[i].Author.Login), it.Feedback[i].URL)
	}
	if len(it.DetectionNotes) > 0 {
		d.writeLine("- **Detected**: %s. The `setup` and `verify` options override this.", d.escapeInline(task.UntrustedText(strings.Join(it.DetectionNotes, "; "))))
	}
}

func formatTimestamp(t time.Time) string { return t.UTC().Format(time.DateTime) + " UTC" }

func formatStatus(status task.Status) string {
	switch status {
	case task.StatusReady:
		return "Completed"
	case task.StatusDraft:
		return "Completed; validation is inconclusive"
	case task.StatusNeedsHuman:
		return "Maintainer input required"
	}
	return capitalizeSentence(status)
}

// buildLogEntries returns the entries for one attempt, in chronological order.
func (d *document) buildLogEntries(it task.Iteration, index int) (entries []logEntry) {
	a := it.Attempts[index]
	if a.AgentReport.Plan != nil {
		entries = d.buildPlanEntries(a)
	}
	for _, decision := range a.AgentReport.Decisions {
		entries = append(entries, logEntry{decision.At, "Agent decision", [][2]string{
			{"Question", d.escapeInline(decision.Question)}, {"Decision", d.escapeInline(decision.Decision)}, {"Rationale", d.escapeInline(decision.Rationale)},
			{"Assumptions", d.formatQuotedList(decision.Assumptions)}, {"Confidence", capitalizeSentence(decision.Confidence)},
		}})
	}
	for _, r := range a.Remediations {
		result := "Not passed"
		if r.Passed {
			result = "Passed"
		}
		entries = append(entries, logEntry{r.At, "Validation Remediation, by afk", [][2]string{
			{"Issue", d.escapeInline(joinWithSemicolons(r.Failures))}, {"Decision", "Auto-remediate"}, {"Fix Applied", d.formatQuoted(r.FixSummary)},
			{"Re-validation", result}, {"Confidence", "High"},
		}})
	}
	slices.SortStableFunc(entries, func(a, b logEntry) int { return a.at.Compare(b.at) })
	if a.Validation != nil {
		entries = append(entries, d.buildCompletionEntry(a, it.Outcome.Status))
	}
	if index+1 < len(it.Attempts) {
		entries = append(entries, newAfkLogEntry(a.EndedAt, fmt.Sprintf("Retry after attempt %d", index+1),
			"Restart from a clean checkout", d.escapeInline(task.UntrustedText(a.FailureReason))))
	}
	return entries
}

func newAfkLogEntry(at time.Time, title, decision, rationale string, extraFields ...[2]string) logEntry {
	fields := slices.Concat([][2]string{{"Decision", decision}, {"Rationale", rationale}}, extraFields, [][2]string{{"Confidence", "High"}})
	return logEntry{at, title + ", by afk", fields}
}

func (d *document) buildPlanEntries(a task.Attempt) []logEntry {
	plan := a.AgentReport.Plan
	if a.PlanReused {
		return []logEntry{newAfkLogEntry(a.StartedAt, "Phase Transition (Planning → Implementation)", "Approve",
			"The plan of an earlier iteration still applies.", [2]string{"Goal", d.formatQuoted(plan.Goal)})}
	}
	episodesText := "No past episode applied."
	if len(plan.EpisodeIDs) > 0 {
		episodesText = "Used " + d.formatCode(strings.Join(plan.EpisodeIDs, ", ")) + "."
	}
	return []logEntry{
		newAfkLogEntry(plan.At, "Phase Transition (Understanding → Planning)", "Approve",
			fmt.Sprintf("The plan has a goal and acceptance criteria (%d).", len(plan.Criteria)),
			[2]string{"Goal", d.formatQuoted(plan.Goal)}, [2]string{"Criteria", d.formatQuotedList(plan.Criteria)}),
		newAfkLogEntry(plan.At, "Phase Transition (Planning → Implementation)", "Approve", "The plan has "+formatCount(len(plan.Tasks), "task")+".",
			[2]string{"Approach", d.formatQuoted(plan.Approach)}, [2]string{"Tasks", d.formatQuotedList(plan.Tasks)}, [2]string{"Recall", episodesText}),
	}
}

func (d *document) buildCompletionEntry(a task.Attempt, status task.Status) logEntry {
	passed := 0
	for _, check := range a.Validation.Checks {
		if check.Status == task.CheckPassed {
			passed++
		}
	}
	rationale := fmt.Sprintf("%d of %s passed on a fresh checkout.", passed, formatCount(len(a.Validation.Checks), "check"))
	if a.Validation.Reviewed {
		rationale += " A second agent reviewed the change."
	}
	if n := len(a.Validation.Findings); n > 0 {
		rationale += fmt.Sprintf(" Findings: %d.", n)
	}
	decision := "Approve"
	switch {
	case len(a.Validation.BlockingFailures()) > 0:
		decision = "Reject"
	case !a.IsComplete():
		decision = "Deferred: work remains"
	case status == task.StatusPartial:
		decision = "Deferred: validation is unfinished"
	case !a.Validation.IsVerified():
		decision = "Manual review required"
	}
	return newAfkLogEntry(a.EndedAt, "Phase Transition (Implementation → Completion)", decision, rationale)
}

func (d *document) formatQuoted(s task.UntrustedText) string {
	if s == "" {
		return ""
	}
	return "“" + d.escapeInline(s) + "”"
}

func (d *document) formatQuotedList(items []task.UntrustedText) string {
	return d.formatQuoted(joinWithSemicolons(items))
}

func joinWithSemicolons(items []task.UntrustedText) task.UntrustedText {
	var parts []string
	for _, item := range items {
		parts = append(parts, string(item))
	}
	return task.UntrustedText(strings.Join(parts, "; "))
}

// FormatLogLine formats an iteration as one line of a log file.
func FormatLogLine(j task.Journal, it task.Iteration) string {
	at, status := it.StartedAt, task.Status("unfinished")
	if it.Outcome != nil {
		at, status = it.Outcome.At, it.Outcome.Status
	}
	name := j.Task.DisplayName()
	if j.Task.IssueNumber() != 0 {
		name = "issue " + name
	}
	return fmt.Sprintf("%s | %s | %s | %s", at.UTC().Format(time.RFC3339), j.Branch, name, status)
}
