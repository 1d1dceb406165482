// Package bot connects afk's components, and runs the loop over the queue. Start reading at runLoop.runRound.
package bot

import (
	"strings"
	"time"

	"github.com/afk/afk/bot/agent"
	"github.com/afk/afk/bot/console"
	"github.com/afk/afk/bot/doctor"
	"github.com/afk/afk/bot/lease"
	"github.com/afk/afk/bot/model"
	"github.com/afk/afk/bot/options"
	"github.com/afk/afk/bot/publish"
	"github.com/afk/afk/bot/queue"
	"github.com/afk/afk/bot/render"
	"github.com/afk/afk/bot/report"
	"github.com/afk/afk/bot/repository"
	"github.com/afk/afk/bot/sandbox"
	"github.com/afk/afk/bot/sandbox/proxy"
	"github.com/afk/afk/bot/snapshot"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/validation"
	"github.com/afk/afk/bot/worker"
)

// GitHub is the union of the interfaces that the components declare.
type GitHub interface {
	repository.GitHub
	snapshot.GitHub
	lease.GitHub
	queue.GitHub
	worker.GitHub
	publish.GitHub
	report.GitHub
	report.LabelCreator
	doctor.GitHub
}

// Config is the options, and the facts about the process that the components need.
type Config struct {
	Options options.Options
	GitHub  GitHub // nil only for Diagnose and CheckWorkTree
	Console *console.Console

	Run          task.WorkflowRun // zero outside Actions
	WorkflowName string
	EventIssue   int // the issue that triggered the run, or 0

	PlanFiles         []task.PlanFile
	PromptFileContent *string // nil unless the prompt file is on this machine

	Environ           []string
	HiddenPaths       []string // never visible in the sandbox
	ExecutablePath    string   // of afk
	TempDir, CacheDir string

	OnIteration  func(render.IterationView)
	PollInterval time.Duration // between checks for withdrawal while an agent works
}

// Bot acts on one repository for one run.
type Bot struct {
	Config     Config
	Repository *repository.Handle

	leases *lease.Manager
	queues *queue.Builder
	worker *worker.Worker
}

// New connects the components. It makes no request and writes no file.
func New(c Config) *Bot {
	o := c.Options
	repo := repository.New(repository.Config{BaseBranch: o.Base, TempDir: c.TempDir, Environ: c.Environ}, c.GitHub)
	snapshots := snapshot.Loader{GitHub: c.GitHub, TrustedBots: o.TrustedBots}
	limits := task.Limits{MaxParallel: o.MaxParallel, MaxOpenPulls: o.MaxOpenPRs, IterationUSD: o.MaxBudgetUSD, DailyUSD: o.DailyBudgetUSD}
	leases := lease.NewManager(lease.Config{Run: c.Run, Limits: limits, WorkTimeout: o.Timeout}, c.GitHub, repo, c.Console)
	queues := &queue.Builder{GitHub: c.GitHub, Repository: repo, Snapshots: snapshots, Leases: leases, Config: queue.Config{
		Label: o.Label, IncludeUnlabeled: o.All, Issues: o.Issues, PlanFiles: c.PlanFiles, WorkflowName: c.WorkflowName, EventIssue: c.EventIssue,
		MaxBudgetUSD: o.MaxBudgetUSD,
	}}
	return &Bot{Config: c, Repository: repo, leases: leases, queues: queues, worker: &worker.Worker{
		GitHub: c.GitHub, Repository: repo, Leases: leases, Console: c.Console, Toolset: c.newToolset(repo),
		Config: worker.Config{
			Run: c.Run, Label: o.Label, MaxAttempts: o.MaxAttempts, MaxRemediations: o.MaxRemediations, Review: o.Review, Timeout: o.Timeout,
			PollInterval: c.PollInterval, ProtectedPaths: o.ProtectedPaths,
		},
		Inputs: &worker.InputLoader{
			Setup: o.Setup, Verify: o.Verify, GitHub: c.GitHub, Repository: repo, Snapshots: snapshots, Console: c.Console,
			Instructions: worker.InstructionsSource{PromptFile: o.PromptFile, LocalContent: c.PromptFileContent, WorkspaceDir: c.readVariable("GITHUB_WORKSPACE")},
		},
		Publisher: &publish.Publisher{
			GitHub: c.GitHub, Repository: repo, Snapshots: snapshots, Console: c.Console,
			Config: publish.Config{SignCommits: o.SignCommits, CloseIssueOnPull: o.Close == "pr", Reviewers: o.Reviewers},
		},
		Reporter: &report.Reporter{GitHub: c.GitHub, Repository: repo, Snapshots: snapshots, Console: c.Console},
	}}
}

func (c Config) newToolset(repo *repository.Handle) *worker.Toolset {
	o := c.Options
	return &worker.Toolset{
		SetupEnv: o.SetupEnv, SetupSecrets: o.SetupSecrets(), NewModel: c.newModel, Repository: repo, Console: c.Console,
		ValidationConfig: validation.Config{CheckTimeout: o.CheckTimeout, IterationTimeout: o.Timeout, SharedPorts: o.AllowPorts},
		AgentConfig: agent.Config{
			Name: o.Agent, ExecutablePath: o.AgentPath, Command: o.AgentCommand, Model: o.Model,
			CacheDir: c.CacheDir, Environ: c.Environ, Sandboxed: o.Sandbox == "on", Log: c.Console.Log,
		},
		SandboxConfig: sandbox.Config{
			Disabled: o.Sandbox == "off", ExecutablePath: c.ExecutablePath, Environ: c.Environ, HiddenPaths: c.HiddenPaths, Log: c.Console.Log,
			AllowHosts: o.AllowHosts, AllowPorts: o.AllowPorts, AllowPaths: o.AllowPaths, PassEnv: o.PassEnv, Services: o.Services,
			AddSecrets: c.Console.AddSecrets,
		},
	}
}

func (c Config) newModel(meter *model.Meter) (*model.Model, error) {
	m, err := agent.FindSpec(c.Options.Agent).SelectModel(c.Options, c.readVariable)
	if m != nil {
		m.Meter, m.Transport = meter, proxy.NewUpstream(c.readVariable)
		m.RetryTimeout, m.Log = model.DefaultRetryTimeout, c.Console.LogUntrusted
	}
	return m, err
}

func (c Config) readVariable(name string) string {
	return strings.TrimSpace(options.Getenv(c.Environ, name))
}

// Close removes everything that the bot created on this machine, except the cached agent.
func (b *Bot) Close() {
	b.worker.Toolset.Close()
	b.Repository.Close()
}
