package render

import (
	"fmt"
	"slices"
	"strings"

	"github.com/afk/afk/bot/sanitize"
	"github.com/afk/afk/bot/task"
)

// FormatIssueComment reports an iteration: the outcome first, then the collapsed decision log.
func FormatIssueComment(v IterationView) string {
	const logReserveBytes, footerReserveBytes = 10000, 1000
	var d document
	d.writeWithinLimit(maxBodyBytes-logReserveBytes, func(d *document) { d.writeReport(v) })
	d.writeWithinLimit(maxBodyBytes-footerReserveBytes-d.out.Len(), func(d *document) { d.writeCollapsedDecisionLog(v) })
	d.writeFooter(v)
	return strings.TrimSpace(d.out.String()) + "\n"
}

// FormatFullReport is the untruncated FormatIssueComment, for a terminal or a file.
func FormatFullReport(v IterationView) string {
	d := &document{limits: noTruncation}
	d.writeReport(v)
	d.writeDecisionLog(v)
	return strings.TrimSpace(d.out.String()) + "\n"
}

func (d *document) writeReport(v IterationView) {
	outcome, attempt := v.getOutcome(), v.getLastAttempt()
	finalCall := attempt.AgentReport.FinalCall
	d.writeParagraph("### %s", formatHeadline(v))
	d.writeOutcomeReason(outcome)
	switch {
	case outcome.Status == task.StatusFailed:
		d.writeFailedAttempts(v)
	case outcome.Status == task.StatusNeedsHuman && finalCall.Kind == task.FinalCallAsk:
		d.writeQuestion(finalCall)
		d.writeUnverifiedReasons(v)
	default:
		d.writeValidationSummary(v)
		if finalCall.Summary != "" {
			d.writeParagraph("**Agent summary**")
			d.writeBlockquote(finalCall.Summary)
		}
		d.writeRemainingWork(v)
	}
	d.writeAssumptions(v.Iterations[len(v.Iterations)-1:])
	d.writeRejections(v)
	d.writeNextStep(v)
}

func formatHeadline(v IterationView) string {
	pull := "The work"
	if v.PullNumber != 0 {
		pull = fmt.Sprintf("Pull request #%d", v.PullNumber)
	}
	switch outcome := v.getOutcome(); {
	case outcome.AnsweredOnly && len(v.LatestIteration().Attempts) == 0:
		return pull + " is no longer blocked"
	case outcome.AnsweredOnly:
		return pull + ": feedback answered; no code changes"
	case outcome.Status == task.StatusReady:
		return pull + " is ready for review"
	case outcome.Status == task.StatusDraft:
		return pull + " is a draft: validation is inconclusive"
	case outcome.Status == task.StatusPartial:
		return pull + " is unfinished"
	case outcome.Status == task.StatusNeedsHuman:
		return "Maintainer input required"
	case outcome.Status == task.StatusFailed:
		return "afk failed after " + formatCount(len(v.LatestIteration().Attempts), "attempt")
	case outcome.Status == task.StatusError:
		return "afk could not run"
	}
	return "afk stopped"
}

func (d *document) writeOutcomeReason(outcome task.Outcome) {
	if outcome.Reason != "" {
		d.writeParagraph("%s", d.escapeInline(task.UntrustedText(capitalizeSentence(outcome.Reason))))
	}
	d.writeCodeBlock(outcome.Detail)
}

func (d *document) writeQuestion(finalCall task.FinalCall) {
	d.writeBlockquote(finalCall.Question)
	if len(finalCall.Options) > 0 {
		d.writeParagraph("**Options**\n")
	}
	writeItems(d, finalCall.Options, func(i int, option task.UntrustedText) {
		line := d.escapeInline(option)
		if i == 0 {
			line += " *(recommended by the agent)*"
		}
		d.writeLine("%d. %s", i+1, line)
	})
}

func (d *document) writeRemainingWork(v IterationView) {
	if remaining := v.getLastAttempt().AgentReport.FinalCall.RemainingWork; remaining != "" {
		d.writeParagraph("**Remaining work**")
		d.writeBlockquote(remaining)
	}
}

func (d *document) writeFailedAttempts(v IterationView) {
	writeItems(d, v.LatestIteration().Attempts, func(i int, attempt task.Attempt) {
		d.writeParagraph("**Attempt %d:** %s", i+1, d.escapeInline(task.UntrustedText(attempt.FailureReason)))
		if plan := attempt.AgentReport.Plan; plan != nil {
			d.writeParagraph("> **Approach:** %s", d.escapeInline(plan.Approach))
		}
		if critique := attempt.AgentReport.FinalCall.Critique; critique != "" {
			d.writeParagraph("> **Critique:** %s", d.escapeInline(critique))
		}
		d.writeCodeBlock(attempt.CrashOutput)
		if result := attempt.Validation; result != nil {
			d.writeFindings("Findings of the reviewing agent:", result.Findings)
			d.writeCheckOutputs(result.Checks)
		}
	})
}

// writeRejections lists the rejected files, blocked hosts and denied actions.
func (d *document) writeRejections(v IterationView) {
	attempt := v.getLastAttempt()
	writeListSection(d, "**Files excluded from the commit**", attempt.RejectedFiles, func(r task.FileRejection) string {
		return d.formatCode(r.Path) + ": " + d.escapeInline(task.UntrustedText(r.Reason))
	})
	if patch := v.getOutcome().RejectedPatch; len(patch) > 4*d.limits.maxTextBytes {
		d.isTruncated = true
		d.writeParagraph("The patch to apply manually is too long to show here.")
	} else if patch != "" {
		d.writeParagraph("**Patch to apply manually** with `git apply` on the branch")
		d.writeParagraph("%s", sanitize.FormatPatch(string(patch)))
	}
	writeListSection(d, "**Blocked hosts**", attempt.BlockedHosts, d.formatBlockedHost)
	writeListSection(d, "**Actions denied by hooks**", slices.Compact(slices.Clone(attempt.AgentReport.HookDenials)), d.escapeInline)
}

func (d *document) writeNextStep(v IterationView) {
	outcome := v.getOutcome()
	var sentences []string
	switch {
	case v.LatestIteration().GetSavedRef() != "":
		sentences = append(sentences, "Changes saved at `"+v.LatestIteration().GetSavedRef()+"`.")
	case outcome.Commit != "" && !outcome.Status.HasPull():
		sentences = append(sentences, "Changes so far are on "+v.formatBranchLink()+".")
	}
	sentences = append(sentences, formatNextStep(v))
	if sentence := strings.TrimSpace(strings.Join(sentences, " ")); sentence != "" {
		d.writeParagraph("%s", sentence)
	}
}

func formatNextStep(v IterationView) string {
	switch status := v.getOutcome().Status; {
	case status.RequiresHuman() && v.PlanFile != nil:
		return "**Next step:** edit the plan file below its title and run afk again."
	case status == task.StatusNeedsHuman:
		return "**Next step:** reply here (requires write access)."
	case status == task.StatusFailed:
		return "**To restart,** remove the " + sanitize.FormatInlineCode(v.Label) + " label and add it again."
	case status == task.StatusDraft && !v.getOutcome().AnsweredOnly:
		return "**Next step:** mark the pull request ready if the change is correct, or request changes in a review."
	case status == task.StatusPartial:
		return "The next iteration continues the work."
	case status == task.StatusError && v.Failure != nil:
		return "No attempt was counted. afk tries again after " + v.Failure.ComputeRetryTime().UTC().Format("2006-01-02 15:04 UTC") + ", or after a maintainer's comment."
	case status == task.StatusError:
		return "No attempt was counted. The next run tries again."
	}
	return ""
}
