// Package agent installs a coding agent, runs it in a sandbox, and returns its
// report. Each kind of agent is one Spec.
package agent

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/afk/afk/bot/logexcerpt"
	"github.com/afk/afk/bot/options"
	"github.com/afk/afk/bot/sandbox"
	"github.com/afk/afk/bot/text"
)

// Config selects and configures an agent.
type Config struct {
	Name           string // of a Spec; empty for the default
	ExecutablePath string // a custom build of the CLI, used instead of the pinned one
	Command        string // shell text, for the command agent
	Model          string // empty for the agent's default
	CacheDir       string
	Environ        []string // for npm, and to resolve ExecutablePath
	Sandboxed      bool
	Log            func(string)
}

// Agent is a coding agent that is ready to start.
type Agent struct {
	spec   Spec
	config Config
	cli    installedCLI // zero for a command
}

// Name returns the name of the agent's Spec.
func (a Agent) Name() string { return a.spec.Name }

// Executable returns the CLI's path. It is empty for a command.
func (a Agent) Executable() string { return a.cli.path }

// listMounts returns the host paths that the agent must be able to read.
func (a Agent) listMounts() []string {
	if !a.spec.isCLI() {
		return nil
	}
	return []string{a.cli.root}
}

// A launchConfig is the input of buildCommand.
type launchConfig struct {
	agent          Config
	executable     string
	modelEnv       []string // the model's URL and a placeholder key; nil without a model
	modelURL       string
	conversationID string   // the conversation to resume, if any
	env            []string // afk's own variables
}

// A launchCommand is a command line and its additional environment variables.
type launchCommand struct{ args, env []string }

// An outputEvent is one parsed line of a CLI's output.
type outputEvent struct {
	progressLines  []string
	conversationID string
	isResult       bool     // the turn's result; later results are ignored
	errorMessage   string   // set only with isResult
	deniedCalls    []string // tool calls denied by any hook or permission rule
}

// Install returns the agent that c selects, and downloads its CLI if that is not cached.
func Install(ctx context.Context, c Config) (a Agent, err error) {
	catalog := BuildCatalog()
	a = Agent{spec: FindSpec(cmp.Or(c.Name, catalog.DefaultAgent)), config: c}
	if a.spec.isCLI() {
		a.cli, err = findOrInstallCLI(ctx, c, a.spec.getRelease)
	} else if a.spec.Name == "" {
		err = fmt.Errorf("unknown agent %q; set `agent` to %s", c.Name, strings.ReplaceAll(options.FormatAlternatives(catalog.Agents), "`", ""))
	}
	return a, err
}

// ProbeVersion runs the agent's CLI with --version in a sandbox instance without a model or network, and returns its output.
func ProbeVersion(ctx context.Context, a Agent, in *sandbox.Sandbox) (string, error) {
	instance, err := in.NewInstance(sandbox.InstanceSpec{ReadOnlyPaths: a.listMounts()})
	if err != nil {
		return "", err
	}
	defer func() { _ = instance.Remove() }() // closing the sandbox removes any remaining files
	stdout, stderr := logexcerpt.NewWriter(200), logexcerpt.NewWriter(1000)
	result, err := instance.Run(ctx, sandbox.Command{Args: []string{a.Executable(), "--version"}, Stdout: stdout, Stderr: stderr})
	if err == nil && result.ExitCode != 0 {
		err = fmt.Errorf("%s does not start (exit %d: %s). Set `agent-path` to a build that runs on this machine, and `allow-paths` to what it needs",
			a.Executable(), result.ExitCode, text.CollapseWhitespace(stderr.String()))
	}
	return text.CollapseWhitespace(stdout.String()), err
}
