package render

import (
	"fmt"
	"io/fs"
	"slices"

	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/text"
)

func (d *document) writeFindings(heading string, findings []task.Finding) {
	order := []task.Severity{task.SeverityCritical, task.SeverityHigh, task.SeverityMedium, task.SeverityLow}
	findings = slices.SortedStableFunc(slices.Values(findings), func(a, b task.Finding) int {
		return slices.Index(order, a.Severity) - slices.Index(order, b.Severity)
	})
	writeListSection(d, heading, findings, func(f task.Finding) string {
		return fmt.Sprintf("**%s**%s: %s", capitalizeSentence(f.Severity), d.formatFindingLocation(f), d.escapeInline(f.Text))
	})
}

// formatFindingLocation returns the file and line of f, as a link if d.filesURL is set.
func (d *document) formatFindingLocation(f task.Finding) string {
	name, anchor := string(f.File), ""
	if f.Line > 0 {
		name, anchor = fmt.Sprintf("%s:%d", f.File, f.Line), fmt.Sprintf("#L%d", f.Line)
	}
	switch {
	case f.File == "":
		return ""
	case d.filesURL == "" || !fs.ValidPath(string(f.File)) || len(name) > d.limits.maxTextBytes || !urlSafePathPattern().MatchString(string(f.File)):
		return " " + d.formatCode(name)
	}
	return fmt.Sprintf(" [%s](%s/%s%s)", d.formatCode(name), d.filesURL, f.File, anchor)
}

var urlSafePathPattern = text.NewLazyRegexp(`^[\w./-]+$`)

func (d *document) writeAssumptions(iterations []task.Iteration) {
	var assumptions []task.UntrustedText
	var lowConfidence []task.Decision
	for _, it := range iterations {
		for _, decision := range it.LastAttempt().AgentReport.Decisions {
			assumptions = append(assumptions, decision.Assumptions...)
			if decision.Confidence == task.ConfidenceLow {
				lowConfidence = append(lowConfidence, decision)
			}
		}
	}
	writeListSection(d, "**Agent assumptions**", assumptions, d.escapeInline)
	writeListSection(d, "**Low-confidence decisions**", lowConfidence, func(decision task.Decision) string {
		return d.escapeInline(decision.Question) + " → " + d.escapeInline(decision.Decision)
	})
}
