package worker

import (
	"context"
	"slices"

	"github.com/afk/afk/bot/agent"
	"github.com/afk/afk/bot/ecosystem"
	"github.com/afk/afk/bot/model"
	"github.com/afk/afk/bot/publish/gate"
	"github.com/afk/afk/bot/validation"
)

// environment is what the agents and checks of one iteration run with.
type environment struct {
	agent             agent.Agent
	model             *model.Model // nil for a command agent without a key
	meter             *model.Meter
	validator         *validation.Validator
	gate              gate.Gate
	imageDirs         []string // to mount in the agent's sandbox
	imageDescriptions []string
}

// prepareEnvironment waits for the toolset, downloads the images and runs setup on the base branch.
func (w *Worker) prepareEnvironment(ctx context.Context, input AttemptInput, meter *model.Meter) (env environment, err error) {
	env.meter = meter
	if env.model, err = w.Toolset.NewModel(meter); err != nil {
		return env, err
	}
	if env.model != nil {
		env.model.RedactedValues = &w.Toolset.committedSecrets.Values
		if err := w.Toolset.committedSecrets.ScanStartPoint(ctx, input.Start); err != nil {
			return env, err
		}
	}
	imageDir := w.Repository.NewPath("images")
	if env.imageDescriptions, err = w.Inputs.saveImages(ctx, input, imageDir); err != nil {
		return env, err
	} else if len(env.imageDescriptions) > 0 {
		env.imageDirs = []string{imageDir}
	}
	if env.gate, env.validator, err = w.PrepareValidation(ctx, input.BuildConfig, input.Prompt.Base, input.Start.BaseTip); err != nil {
		return env, err
	}
	env.agent, err = w.Toolset.WaitForAgent()
	return env, err
}

// PrepareValidation waits for the sandbox and runs setup on baseCommit. It returns the gate and the validator for changes to that commit.
func (w *Worker) PrepareValidation(ctx context.Context, config ecosystem.BuildConfig, baseBranch, baseCommit string) (gate.Gate, *validation.Validator, error) {
	protectedGlobs := slices.Concat(w.Config.ProtectedPaths, w.Inputs.Instructions.listProtectedGlobs())
	publishGate, err := gate.New(w.Repository.Git, baseCommit, w.Console.KnownSecrets, protectedGlobs)
	if err != nil {
		return publishGate, nil, err
	}
	validator, err := w.Toolset.WaitForValidator()
	if err != nil {
		return publishGate, nil, err
	}
	w.Console.Logf("Sandbox: %s.", validator.Workspace.Sandbox.Describe())
	for _, line := range config.DetectionLog {
		w.Console.Logf("Detected: %s.", line)
	}
	w.Console.Logf("The `setup` and `verify` options override what afk detects.")
	return publishGate, validator, validator.PrepareBase(ctx, config, baseBranch, baseCommit)
}
