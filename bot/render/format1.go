package render

import (
	"cmp"
	"fmt"

	"github.com/afk/afk/bot/task"
)

// writeFormat1Paragraphs writes each paragraph with afk's own wording that a format 1
// pull request body for s can contain. It is used only to recognize them, so never reword it.
// Paragraphs that only quote the journal are rendered identically by writePullBody.
func (d *document) writeFormat1Paragraphs(v IterationView) {
	it, attempt, result := v.LatestIteration(), v.getLastAttempt(), v.getValidationResult()
	commit, unverified, checkRows, criterionRows := v.formatCommitLink(), "", "", ""
	for _, c := range result.Checks {
		reason := map[task.CheckStatus]string{
			task.CheckRegressed:   "fails with this change.",
			task.CheckFailsOnBase: "fails on the base too, so it proves nothing about this change.",
			task.CheckFlaky:       "is flaky: it failed, then passed on the same files.",
			task.CheckToolMissing: "needs a tool that is not installed. Install it in a step before afk.",
		}[c.Status]
		if c.Status == task.CheckHostBlocked {
			reason = fmt.Sprintf("failed after the sandbox refused %s, which %s would allow.", d.formatCode(getFirstBlockedHost(c).Host), d.formatCode(getFirstBlockedHost(c).Option))
		}
		if reason != "" {
			unverified += fmt.Sprintf("\n- %s %s", d.formatCode(c.Name), reason)
		}
		icon := cmp.Or(map[task.CheckStatus]string{task.CheckPassed: "✅", task.CheckRegressed: "❌"}[c.Status], "⚠️")
		checkRows += fmt.Sprintf("\n| %s | %s %s | %s | %s |", d.formatCode(c.Name), icon, c.Status, formatDuration(c.Duration), commit)
	}
	for _, reason := range result.UnverifiedReasons {
		unverified += "\n- " + reason
	}
	for i, criterion := range cmp.Or(attempt.AgentReport.Plan, &task.Plan{}).Criteria {
		evidence := "*none given*"
		if i < len(attempt.AgentReport.FinalCall.Evidence) {
			evidence = d.escapeInline(attempt.AgentReport.FinalCall.Evidence[i])
		}
		criterionRows += fmt.Sprintf("\n| %s | %s |", d.escapeInline(criterion), evidence)
	}
	passed := fmt.Sprintf("✅ afk saw %s pass on a fresh checkout of %s.", formatCount(len(result.Checks), "check"), commit)
	changed := "**" + formatCount(len(attempt.Files)+attempt.OmittedFileCount, "file") + " changed**"
	footer := fmt.Sprintf("<sub>afk · cost $%.2f · %s", it.Outcome.CostUSD, formatDuration(it.Outcome.At.Sub(it.StartedAt)))
	for _, paragraph := range []string{
		"> [!WARNING]\n> The agent calls this complete, but afk cannot vouch for it.",
		"> [!WARNING]\n> This work is unfinished. " + d.escapeInline(task.UntrustedText(capitalizeSentence(it.Outcome.Reason))),
		passed, passed + " " + formatCount(len(result.Findings)+len(attempt.AgentReport.Findings), "minor finding") + " to look at.",
		"**Why afk cannot vouch for it**", unverified, "**Left to do**", "## What the agent says", "> It gave no summary.",
		"| Criterion | The agent's evidence |\n|---|---|" + criterionRows,
		"<details><summary>What it said of earlier commits</summary>",
		"## Look at first", "**Findings**", "**Findings that the agent reports itself**",
		"**The agent assumed**", "**Low-confidence decisions**", changed, changed + ", the most in",
		"## What afk observed", "No check ran to its end on " + commit + ".",
		"| Check | Result | Time | Ran on |\n|---|---|---|---|" + checkRows,
		"✅ The change touches existing tests, or how they run. The base's versions **pass** on the new code too.",
		"⚠️ The change touches existing tests, or how they run. The base's versions **fail** on the new code.",
		"✅ The new tests **fail without the change**, as they should.",
		"⚠️ The new tests **pass without the change**, so they do not show that it works.",
		"The checks **fail without the change**, with the new tests or without them.", "The change adds or edits **no test file**.",
		"No second agent reviewed it.", "A second agent reviewed it, and said:",
		footer + "</sub>", footer + " · [job log](" + it.Run.URL + ")</sub>",
	} {
		d.writeParagraph("%s", paragraph)
	}
}
