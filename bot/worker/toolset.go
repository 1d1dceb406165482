package worker

import (
	"context"
	"sync"

	"github.com/afk/afk/bot/agent"
	"github.com/afk/afk/bot/console"
	"github.com/afk/afk/bot/model"
	"github.com/afk/afk/bot/repository"
	"github.com/afk/afk/bot/sandbox"
	"github.com/afk/afk/bot/validation"
	"github.com/afk/afk/bot/workspace"
)

// Toolset holds the agent and the sandbox, which only work needs. Each is prepared once per run.
type Toolset struct {
	AgentConfig            agent.Config
	SandboxConfig          sandbox.Config // Start adds the fields that depend on the repository
	ValidationConfig       validation.Config
	SetupEnv, SetupSecrets []string
	// NewModel returns the model that the proxy serves, or nil for an agent that needs none.
	NewModel   func(*model.Meter) (*model.Model, error)
	Repository *repository.Handle
	Console    *console.Console

	cancelInstall context.CancelFunc
	installAgent  func() (agent.Agent, error)
	openSandbox   func() (*workspace.Manager, error)
	validator     validation.Validator

	committedSecrets *workspace.CommittedSecrets
}

// Start begins to install the agent and open the sandbox, unless it was called before.
func (t *Toolset) Start(ctx context.Context) {
	if t.installAgent == nil {
		installCtx, cancelInstall := context.WithCancel(ctx)
		t.cancelInstall = cancelInstall
		t.installAgent = runInBackground(func() (agent.Agent, error) { return agent.Install(installCtx, t.AgentConfig) })
	}
	t.StartSandbox(ctx)
}

// StartSandbox is Start without the agent.
func (t *Toolset) StartSandbox(ctx context.Context) {
	if t.openSandbox != nil {
		return
	}
	config, repo := t.SandboxConfig, t.Repository.Git
	config.Dir, config.PublicRepository = t.Repository.NewPath("sandbox"), !t.Repository.Metadata.Private
	if repo != nil { // `afk doctor` checks the machine even without GitHub
		config.SharedPaths = repo.SharedDirs()
		t.committedSecrets = workspace.NewCommittedSecrets(repo, t.Console)
	}
	t.validator.Config = t.ValidationConfig
	t.openSandbox = runInBackground(func() (*workspace.Manager, error) {
		opened, err := sandbox.Open(ctx, config)
		if err == nil {
			t.validator.Workspace = &workspace.Manager{Repo: repo, Sandbox: opened, Console: t.Console, SetupEnv: t.SetupEnv, SetupSecrets: t.SetupSecrets}
		}
		return t.validator.Workspace, err
	})
}

// WaitForAgent returns the installed agent.
func (t *Toolset) WaitForAgent() (agent.Agent, error) { return t.installAgent() }

// WaitForValidator returns the validator, once its sandbox is open.
func (t *Toolset) WaitForValidator() (*validation.Validator, error) {
	_, err := t.openSandbox()
	return &t.validator, err
}

// Close stops an unfinished installation and closes the sandbox, if it was opened.
func (t *Toolset) Close() {
	if t.openSandbox == nil {
		return
	}
	if t.installAgent != nil {
		t.cancelInstall()
		_, _ = t.installAgent() // it removes its staging directory before it returns
	}
	if manager, err := t.openSandbox(); err == nil {
		manager.Sandbox.Close()
	}
}

// runInBackground starts f, and returns a function that waits for its result.
func runInBackground[T any](f func() (T, error)) func() (T, error) {
	wait := sync.OnceValues(f)
	go wait() //nolint:errcheck // the caller gets the same result
	return wait
}
