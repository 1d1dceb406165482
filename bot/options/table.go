package options

import (
	"slices"
	"strings"
	"time"
)

// Options holds a run's parsed and validated settings.
type Options struct {
	GitHubToken, AppID, AppKey             string
	ModelKeys                              map[string]string // by option name
	Agent, AgentPath, AgentCommand         string
	Model, ModelURL                        string
	Label, Base, PromptFile                string
	Issues                                 []int
	Files                                  []string
	All, Review, Loop, SignCommits, DryRun bool
	Setup, SetupEnv, Verify, Services      []string
	Close, Sandbox                         string
	MaxAttempts, MaxRemediations           int
	MaxParallel, MaxOpenPRs, MaxIterations int
	Timeout, JobTimeout, CheckTimeout      time.Duration
	MaxBudgetUSD, DailyBudgetUSD           float64
	AllowHosts, AllowPaths, PassEnv        []string
	AllowPorts                             []int
	TrustedBots, ProtectedPaths, Reviewers []string
}

// A Catalog holds the values that the agent and provider tables contribute.
type Catalog struct {
	Agents                     []string
	DefaultAgent, CommandAgent string
	ModelKeyOptions            []Option
	URLVariables               []string
}

// BuildTable returns every option, each bound to its field of o.
func (c Catalog) BuildTable(o *Options) []Option {
	return slices.Concat([]Option{
		{Name: "github-token", Secret: true, FallbackVariables: []string{"GITHUB_TOKEN", "GH_TOKEN"}, parser: withQuotesTrimmed(newWordParser(&o.GitHubToken)),
			DefaultDescription: "the job's token; else `GITHUB_TOKEN`, `GH_TOKEN`, `gh auth token`", Help: "The token that afk uses for GitHub."},
		{Name: "app-id", parser: withQuotesTrimmed(newWordParser(&o.AppID)), Help: "Authenticate as this GitHub App, so that CI runs on afk's pull requests."},
		{Name: "app-private-key", Secret: true, parser: withQuotesTrimmed(newTextParser(&o.AppKey)), Help: "The App's private key, in PEM format."},
	}, bindModelKeys(c.ModelKeyOptions, o), []Option{
		{Name: "agent", Default: c.DefaultAgent, parser: newChoiceParser(&o.Agent, c.Agents...), Help: FormatAlternatives(c.Agents) + "."},
		{Name: "agent-path", parser: newTextParser(&o.AgentPath),
			DefaultDescription: "a pinned version, installed only when there is work", Help: "Path to your own build of the agent CLI."},
		{Name: "agent-command", parser: newTextParser(&o.AgentCommand), Help: "The shell command to run for `agent: command`."},
		{Name: "model", parser: newWordParser(&o.Model), DefaultDescription: "the agent's default", Help: "The model to use."},
		{Name: "model-url", parser: newURLParser(&o.ModelURL),
			DefaultDescription: FormatAlternatives(c.URLVariables) + "; else the provider's", Help: "Base URL of a model gateway."},
		{Name: "label", Default: "afk", parser: newLabelParser(&o.Label), Help: "The label that starts work. Case-insensitive."},
		{Name: "issue", parser: newIntListParser(&o.Issues, 1<<31-1), Help: "Work only on these issues. An issue opened by a user with write access needs no label."},
		{Name: "file", parser: newListParser(&o.Files), Help: "Work only on these plan files, each a task that ends in a pull request."},
		{Name: "all", Default: "false", parser: newBoolParser(&o.All), Help: "Work on any open issue by a user with write access, labelled or not."},
		{Name: "base", parser: newBranchParser(&o.Base), DefaultDescription: "the default branch", Help: "The branch that work starts from and pull requests target."},
		{Name: "prompt-file", variable: "AFK_PROMPT_MD", parser: newTextParser(&o.PromptFile),
			DefaultDescription: "`afk/ralph/prompt.md`, else `ralph/prompt.md`, on the base branch",
			Help:               "A local path to the repository instructions, read verbatim. In a job with no checkout, a path on the base branch."},
		{Name: "setup", parser: newCommandListParser(&o.Setup), DefaultDescription: "detected from CI's workflows and lock files", Help: "Commands that prepare a checkout, or `none`."},
		{Name: "setup-env", Secret: true, parser: newAssignmentListParser(&o.SetupEnv),
			Help: "`NAME=value` lines, passed only to `setup` on the unmodified base branch. Use it for private registries."},
		{Name: "verify", parser: newCommandListParser(&o.Verify), DefaultDescription: "the steps of the base branch's CI; else the ecosystem's defaults", Help: "Commands that must pass, or `none`."},
		{Name: "check-timeout", parser: newDurationParser(&o.CheckTimeout), Help: "Time limit for each check.",
			DefaultDescription: "three times its time on the base branch, plus a minute; there, a sixth of `timeout`"},
		{Name: "services", parser: newCommandListParser(&o.Services), DefaultDescription: "the PostgreSQL, MySQL and Redis services of the base branch's CI",
			Help: "Additional servers to start in each sandbox, one `PORT: command` per line, or `none`."},
		{Name: "review", Default: "true", parser: newBoolParser(&o.Review), Help: "Have a second agent review the change."},
		{Name: "close", Default: "merged", parser: newChoiceParser(&o.Close, "merged", "pr"),
			Help: "When to close the issue: `merged`, or `pr` for as soon as a complete pull request opens."},
		{Name: "max-attempts", Default: "3", parser: newIntParser(&o.MaxAttempts, 1), Help: "Maximum attempts per iteration, each from a clean checkout."},
		{Name: "max-remediations", Default: "3", parser: newIntParser(&o.MaxRemediations, 0), Help: "Maximum number of times that one attempt is returned to the agent to fix validation failures."},
		{Name: "timeout", Default: "60m", parser: newDurationParser(&o.Timeout), Help: "Time limit for one iteration, including all attempts. The task's lease expires 10 minutes later."},
		{Name: "max-budget-usd", Default: "20", parser: newUSDParser(&o.MaxBudgetUSD), Help: "Model budget for one issue, over all its iterations since a maintainer last labelled, commented on or reviewed it."},
		{Name: "daily-budget-usd", Default: "100", parser: newUSDParser(&o.DailyBudgetUSD), Help: "Model budget for the repository per 24 hours, across all jobs."},
		{Name: "max-parallel", Default: "3", parser: newIntParser(&o.MaxParallel, 1), Help: "Maximum concurrent tasks, across all jobs."},
		{Name: "max-open-prs", Default: "20", parser: newIntParser(&o.MaxOpenPRs, 1), Help: "Start no new issue while this many of afk's pull requests are open."},
		{Name: "loop", Default: "false", parser: newBoolParser(&o.Loop), Help: "Run iterations until no task is actionable."},
		{Name: "max-iterations", parser: newIntParser(&o.MaxIterations, 1), DefaultDescription: "no limit", Help: "Maximum iterations in a loop."},
		{Name: "job-timeout", Default: "6h", parser: newDurationParser(&o.JobTimeout), Help: "Time limit for the job. No iteration starts if it could exceed this limit."},
		{Name: "allow-hosts", parser: newNameListParser(&o.AllowHosts, strings.TrimSpace), Help: "Additional hosts that the sandbox may connect to. `registries` allows the package registries."},
		{Name: "allow-ports", parser: newIntListParser(&o.AllowPorts, 65535), Help: "Loopback ports on the host to forward into the sandbox, such as a job's `services`."},
		{Name: "allow-paths", parser: newListParser(&o.AllowPaths), Help: "Additional paths to mount in the sandbox, read-only."},
		{Name: "pass-env", parser: newEnvNameListParser(&o.PassEnv), Help: "Additional environment variables to pass into the sandbox, by name. A trailing `*` matches any suffix."},
		{Name: "trusted-bots", parser: newNameListParser(&o.TrustedBots, normalizeBotLogin), Help: "Bots whose labels and reviews are trusted like those of a user with write access."},
		{Name: "protected-paths", parser: newListParser(&o.ProtectedPaths), Help: "Globs of paths that the agent may not change, in addition to the built-in ones."},
		{Name: "sandbox", Default: "on", parser: newOnOffParser(&o.Sandbox), Help: "`off` runs the agent without isolation. Use it only on a disposable machine where the sandbox cannot run."},
		{Name: "sign-commits", Default: "false", parser: newBoolParser(&o.SignCommits), Help: "Create signed (Verified) commits through GitHub's API."},
		{Name: "reviewers", parser: newNameListParser(&o.Reviewers, normalizeLogin), DefaultDescription: "the user who labelled the issue", Help: "Users and `org/team`s to request a review from, or `none`. A team requires an App that can read the organisation's members."},
		{Name: "dry-run", Default: "false", parser: newBoolParser(&o.DryRun), Help: "Print the selected task and its prompt. Write nothing and start no agent."},
	})
}

func bindModelKeys(keys []Option, o *Options) []Option {
	keys, o.ModelKeys = slices.Clone(keys), map[string]string{}
	for i, key := range keys {
		keys[i].Secret, keys[i].DefaultDescription = true, FormatAlternatives(key.FallbackVariables)
		keys[i].parser = valueParser{kind: "text", set: func(text string) error {
			o.ModelKeys[key.Name] = text
			return newWordParser(new(string)).set(text)
		}}
	}
	return keys
}

// ActionOutput describes one output of the Action.
type ActionOutput struct{ Name, Help string }

// ListOutputs returns the Action's outputs. In a loop they describe the last iteration.
func ListOutputs() []ActionOutput {
	return []ActionOutput{
		{"status", "`pr`, `draft`, `partial`, `needs-human`, `failed`, `idle`, `limited` or `error`."},
		{"issue", "The number of the issue that was worked on."},
		{"pull-request", "The number of its pull request."},
		{"pull-request-url", "The URL of its pull request."},
		{"branch", "The branch that holds the work."},
		{"cost-usd", "The total model cost of the run, in USD."},
		{"remaining", "The number of tasks still queued."},
		{"log-path", "A Markdown file with the run's decision logs."},
	}
}
