package ecosystem

import (
	"github.com/afk/afk/bot/service"
	"github.com/afk/afk/bot/task"
)

// A BuildConfig holds the commands that set up and check a checkout.
// Each runs with `bash -eo pipefail -c` in the checkout's root.
type BuildConfig struct {
	// DetectionLog describes what was detected, and from which file.
	DetectionLog []string
	// Setup prepares any checkout. After one run with network access,
	// it succeeds offline from the caches in HOME.
	Setup []string
	// Prefetch runs once, after Setup on the unmodified base branch, and downloads
	// what the checks and hooks need offline. Its failure is not fatal.
	Prefetch []string
	// PublicPrefetch is like Prefetch, but gets no secrets, since it holds CI steps that could publish with them.
	PublicPrefetch []string
	// IsSetupOptional is set if Setup includes CI's steps, some of which may not work here.
	IsSetupOptional bool
	// Checks run in order, in one checkout.
	Checks []Check
	// FallbackChecks are added if no test in Checks can run on the base.
	FallbackChecks []Check
	// DeferredSteps are CI steps that afk never runs.
	DeferredSteps []task.DeferredStep
	// Services are the service containers of CI's jobs.
	Services []service.Declaration
	// Hooks are the repository's commit hooks.
	Hooks []Hook
	// Env holds NAME=value for every command and for the agent. The caller
	// expands $HOME and $PATH in the values.
	Env []string
	// Toolchains are the programs that the commands expect on PATH.
	Toolchains []Toolchain
	// ConventionalTitles is set if the repository requires commit titles such as "fix: …".
	ConventionalTitles bool
}

// A Check is a command that must pass.
type Check struct {
	Name     string // unique, for users
	Command  string
	Kind     CheckKind
	Job      string   // a check may need the files that earlier checks of the same job wrote
	Programs []string // that Command needs on PATH
	// IsDeferrable means that if it cannot pass on the base, it is left to CI rather than forcing a draft.
	IsDeferrable       bool
	ReadsCommitMessage bool
}

// CheckKind is what a Check verifies.
type CheckKind int

// KindStatic covers linters, formatters, type checks and checks of generated code.
const (
	KindTest CheckKind = iota
	KindBuild
	KindStatic
	KindHook
)

// ListCheckCommands returns the Command of each of Checks.
func (c BuildConfig) ListCheckCommands() (commands []string) {
	for _, check := range c.Checks {
		commands = append(commands, check.Command)
	}
	return commands
}

// Hook is one of the repository's commit hooks. It runs where HEAD is the
// parent commit and the change is staged, with the commit message in the file
// $AFK_COMMIT_MESSAGE. Exit status 127 means that its tool is missing.
type Hook struct {
	Name    string
	Command string
	// IsCommitMessageHook is set for a commit-msg hook.
	IsCommitMessageHook bool
}

// Toolchain is a program that a workflow must install before afk runs.
type Toolchain struct {
	// Name is the key of its entry in Ecosystem.SetupSteps, if it has one.
	Name string
	// VersionFile is the file that pins its version, if any does.
	VersionFile string
}
