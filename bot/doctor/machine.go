package doctor

import (
	"context"
	"errors"

	"github.com/afk/afk/bot/agent"
	"github.com/afk/afk/bot/model"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/validation"
	"github.com/afk/afk/bot/workflow"
)

func (d *Doctor) checkModelKey(ctx context.Context) Diagnosis {
	m, err := d.Toolset.NewModel(model.NewMeter(0))
	if err != nil {
		return newFaultDiagnosis("%v. In a shell, export %s.", err, workflow.Workflow{Options: d.Options}.ModelSecretName())
	}
	if m == nil {
		return newOKDiagnosis("No key is set, and a command agent needs none.")
	}
	if err := m.ProbeCredential(ctx); err != nil {
		return newFaultDiagnosis("%v", err)
	}
	return newOKDiagnosis("The key was accepted. Its credit and the model's name were not tested, since that would cost money.")
}

func (d *Doctor) checkSandbox(context.Context) Diagnosis {
	validator, err := d.Toolset.WaitForValidator()
	switch {
	case err != nil:
		return newFaultDiagnosis("%v", err)
	case d.Options.Sandbox == "off":
		return newUnknownDiagnosis("Not checked: `sandbox` is off, so the agent has all of this user's permissions.")
	}
	return newOKDiagnosis("%s", validator.Workspace.Sandbox.Describe())
}

func (d *Doctor) checkAgent(ctx context.Context) Diagnosis {
	installed, err := d.Toolset.WaitForAgent()
	if err != nil {
		return newFaultDiagnosis("%v", err)
	}
	if installed.Executable() == "" {
		return newUnknownDiagnosis("`agent-command` was not run, since it would start work.")
	}
	validator, err := d.Toolset.WaitForValidator()
	if err != nil {
		return newUnknownDiagnosis("%s is installed, but was not started: it needs the sandbox.", installed.Name())
	}
	version, err := agent.ProbeVersion(ctx, installed, validator.Workspace.Sandbox)
	if err != nil {
		return newFaultDiagnosis("%v", err)
	}
	return newOKDiagnosis("%s starts: %s", installed.Name(), version)
}

// runChecksOnBase validates the base as if it were a change.
func (d *Doctor) runChecksOnBase(ctx context.Context) Diagnosis {
	branches, fetchErr := d.getBranches()
	validator, err := d.Toolset.WaitForValidator()
	if errors.Join(fetchErr, err) != nil {
		return newUnknownDiagnosis("Not run: they need the base and the sandbox.")
	}
	buildConfig, err := d.Inputs.DetectBuildConfig(ctx, d.Repository.BaseBranch(), branches.baseTip)
	if err == nil {
		err = validator.PrepareBase(ctx, buildConfig, d.Repository.BaseBranch(), branches.baseTip)
	}
	var result task.ValidationResult
	if err == nil {
		d.Console.SetPhase("Checks on the unmodified base branch")
		result, err = validator.RunChecks(ctx, validation.Target{
			Branch: workflow.SampleBranch, Base: d.Repository.BaseBranch(), Commit: branches.baseTip, MergeBase: branches.baseTip,
			Message: validation.BaselineCommitMessage,
		})
	}
	if err != nil {
		return newFaultDiagnosis("%v", err)
	}
	return diagnoseChecks(result)
}
