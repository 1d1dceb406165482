package local

import (
	_ "embed" // the steps
	"fmt"
	"net/url"
	"strings"

	"github.com/afk/afk/bot/prompt"
	"github.com/afk/afk/bot/sanitize"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/issues"
)

//go:embed iteration.md
var iterationTemplate string

const recentCommitCount = 5

// BuildPromptHeader returns the variable lines that start every prompt.
func (c Clone) BuildPromptHeader(repository issues.Repository, promptFile string) string {
	return fmt.Sprintf("GH_REPO=%s\nREPO_ROOT=%s\nPROMPT_MD=%s\n", formatRepoArgument(repository), c.Root, promptFile)
}

// formatRepoArgument returns the value for `gh --repo`, which must include any host other than github.com.
func formatRepoArgument(repository issues.Repository) string {
	if u, err := url.Parse(repository.URL); err == nil && u.Scheme == "https" && u.Host != "github.com" {
		return u.Host + "/" + repository.FullName()
	}
	return repository.FullName()
}

// BuildPrompt returns the instructions for one iteration.
func (c Clone) BuildPrompt(repository issues.Repository, work prompt.Work, remaining task.UntrustedText) string {
	var p strings.Builder
	p.WriteString(c.renderIterationSteps(repository, work))
	p.WriteString(reportingInstructions)
	if work.RepositoryInstructions != "" {
		p.WriteString("\n# Repository instructions\n\n" + work.RepositoryInstructions + "\n")
	}
	work.RecentCommits = c.listRecentCommits(recentCommitCount)
	p.WriteString(work.FormatContext())
	if remaining != "" {
		p.WriteString("\n# What the last iteration left to do\n\n" + sanitize.FormatCodeBlock(string(remaining), "") + "\n")
	}
	return p.String()
}

func (c Clone) renderIterationSteps(repository issues.Repository, work prompt.Work) string {
	branch := "Stay on the branch that is checked out, and see what is already done there."
	switch c.getCurrentBranch() {
	case repository.DefaultBranch, work.Base, "main", "master", "HEAD":
		branch = "Start a branch: `git switch -c afk-local/" + nowUTC().Format("20060102-150405") + "`."
	}
	reference, report := "", "The task is a plan file, so there is no issue to comment on."
	if n := work.Key.IssueNumber(); n != 0 {
		reference = fmt.Sprintf(" End the message with `Fixes #%d` if the task is complete, else `Progress on #%[1]d`.", n)
		report = fmt.Sprintf("If the task is complete, close the issue: `gh issue close %d --comment T`. "+
			"Otherwise say what is left, or ask your question: `gh issue comment %[1]d --body T`.", n)
	}
	return strings.NewReplacer(
		"{repository}", formatRepoArgument(repository), "{base}", work.Base, "{branch}", branch, "{reference}", reference, "{report}", report,
	).Replace(iterationTemplate)
}
