package render

import (
	"cmp"

	"github.com/afk/afk/bot/task"
)

// FormatFlowLog returns autonomous-log.md for an interactive session.
func FormatFlowLog(v IterationView) string {
	d := &document{limits: noTruncation}
	d.writeLine("# Autonomous Flow Log")
	d.writeDecisionLog(v)
	writeListSection(d, "**Actions denied by hooks**", v.getLastAttempt().AgentReport.HookDenials, d.escapeInline)
	return d.out.String()
}

// FormatFlowOutcome returns outcome.md for an interactive session.
func FormatFlowOutcome(v IterationView) string {
	d := &document{limits: noTruncation}
	report := v.getLastAttempt().AgentReport
	d.writeLine("# Outcome: %s", formatStatus(v.getOutcome().Status))
	if v.Task.IssueNumber() != 0 {
		d.writeParagraph("%s", formatIssueReference(v.Task, v.getLastAttempt().IsComplete()))
	}
	d.writeParagraph("This is the agent's own report. afk ran no checks and no review.")
	if report.FinalCall.Kind == task.FinalCallAsk {
		d.writeQuestion(report.FinalCall)
	} else {
		d.writeBlockquote(cmp.Or(report.FinalCall.Summary, report.FinalCall.Critique))
	}
	d.writeRemainingWork(v)
	d.writeCriteriaTable(report)
	d.writeFindings("**Findings**", report.Findings)
	d.writeAssumptions(v.Iterations)
	return d.out.String()
}
