package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/afk/afk/bot"
	"github.com/afk/afk/bot/agent"
	"github.com/afk/afk/bot/console"
	"github.com/afk/afk/bot/local"
	"github.com/afk/afk/bot/policy"
	"github.com/afk/afk/bot/sandbox"
	"github.com/afk/afk/bot/secrets"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/worker"
	"github.com/afk/afk/issues/gh"
)

// issuePollInterval bounds how long an agent keeps running after its issue is withdrawn.
const issuePollInterval = 20 * time.Second

// withBot calls use with a bot that logs to standard error, leaving standard output for the command's result.
func (p processContext) withBot(ctx context.Context, flags flagValues, use func(*bot.Bot) error) error {
	log := p.newConsole(p.stderr)
	config, err := p.loadConfig(ctx, flags, log)
	if err == nil {
		b := bot.New(config)
		defer b.Close()
		err = use(b)
	}
	return redactError(log, err)
}

// bindBotHandler adds the flags of optionNames to cmd, and makes cmd call run through withBot.
func (p processContext) bindBotHandler(cmd *cobra.Command, optionNames []string, run func(context.Context, *bot.Bot, []string) error) *cobra.Command {
	flags := addOptionFlags(cmd, optionNames...)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return p.withBot(cmd.Context(), flags, func(b *bot.Bot) error { return run(cmd.Context(), b, args) })
	}
	return cmd
}

// loadConfig returns the complete bot configuration. It makes no request.
func (p processContext) loadConfig(ctx context.Context, flags flagValues, log *console.Console) (bot.Config, error) {
	c, err := p.loadSettings(flags, log)
	if err != nil {
		return c, err
	}
	github, err := p.resolveGitHubConfig(ctx, c.Options)
	if err != nil {
		return c, err
	}
	return p.attachGitHubClient(c, github)
}

// loadSettings reads the options, the files that they name, and the environment.
func (p processContext) loadSettings(flags flagValues, log *console.Console) (c bot.Config, err error) {
	c = bot.Config{
		Console: log, Environ: p.environ, PollInterval: issuePollInterval, WorkflowName: p.getenv("GITHUB_WORKFLOW"), EventIssue: p.readEventIssue(),
		TempDir: cmp.Or(p.getenv("RUNNER_TEMP"), p.getenv("TMPDIR")), CacheDir: p.getCacheDir(),
	}
	c.Options, err = agent.BuildCatalog().Parse(flags, p.environ)
	log.AddSecrets(c.Options.Secrets()...)
	log.AddSecrets(secrets.FindEnvCredentials(p.environ)...)
	if err := errors.Join(err, sandbox.SetNonDumpable()); err != nil {
		return c, err
	}
	if c.ExecutablePath, err = os.Executable(); err != nil {
		return c, err
	}
	c.HiddenPaths = slices.DeleteFunc([]string{p.getenv("GITHUB_WORKSPACE"), p.getenv("RUNNER_TEMP")}, func(path string) bool { return path == "" })
	if c.PlanFiles, err = p.readPlanFiles(c.Options.Files); err != nil {
		return c, err
	}
	c.PromptFileContent, err = p.readPromptFile(c.Options.PromptFile)
	return c, err
}

func (p processContext) attachGitHubClient(c bot.Config, github gh.Config) (_ bot.Config, err error) {
	c.Console.AddSecrets(github.Token)
	github.Log, github.OnToken = c.Console.Log, c.Console.MaskSecret
	c.Run = p.readWorkflowRun(github)
	c.GitHub, err = gh.New(github)
	return c, err
}

func (p processContext) readTextFile(name string) (string, error) {
	file, err := os.Open(p.resolvePath(name))
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, worker.MaxPromptFileBytes+1))
	if err != nil {
		return "", err
	}
	return worker.DecodePromptFile(name, content)
}

func (p processContext) readPlanFiles(names []string) ([]task.PlanFile, error) {
	var plans []task.PlanFile
	for _, name := range names {
		text, err := p.readTextFile(name)
		if err != nil {
			return nil, fmt.Errorf("option file: %w", err)
		}
		plan := task.NewPlanFile(filepath.Base(name), text)
		if plan.Body == "" {
			return nil, fmt.Errorf("option file: %s is empty. Write the task in it, with its title on the first line", name)
		}
		if slices.ContainsFunc(plans, func(other task.PlanFile) bool { return other.Key() == plan.Key() && other != plan }) {
			return nil, fmt.Errorf("option file: %s has the same title as another plan. A plan is identified by its title, so change one", name)
		}
		plans = append(plans, plan)
	}
	return plans, nil
}

// readPromptFile returns nil if name is empty, or if a job lacks the file: it may have no checkout, so the base branch is read instead.
func (p processContext) readPromptFile(name string) (*string, error) {
	if name == "" {
		return nil, nil
	}
	text, err := p.readTextFile(name)
	switch {
	case errors.Is(err, fs.ErrNotExist) && p.isInActions() && filepath.IsLocal(name):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("option prompt-file (AFK_PROMPT_MD): %w", err)
	}
	return &text, nil
}

// findRepositoryInstructions returns the prompt-file option's file, or else the work tree's default prompt file.
func (p processContext) findRepositoryInstructions(clone local.Clone, c bot.Config) (path, content string, err error) {
	if c.PromptFileContent != nil {
		return p.resolvePath(c.Options.PromptFile), *c.PromptFileContent, nil
	}
	for _, name := range policy.ListDefaultPromptFiles() {
		if path := filepath.Join(clone.Root, name); isFile(path) {
			content, err = p.readTextFile(path)
			return path, content, err
		}
	}
	return "", "", nil
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}
