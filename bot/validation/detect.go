package validation

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/afk/afk/bot/ci"
	"github.com/afk/afk/bot/ecosystem"
	"github.com/afk/afk/bot/service"
	"github.com/afk/afk/bot/task"
)

// DetectionOptions are the inputs of DetectBuildConfig other than the files.
type DetectionOptions struct {
	Setup, Verify []string // override the detected commands
	BaseBranch    string
	Repository    string // owner/name, if known
}

// maxWorkflowChecks bounds the results that the journal stores.
const maxWorkflowChecks = 100

var checkKinds = map[ci.Kind]ecosystem.CheckKind{ci.KindTest: ecosystem.KindTest, ci.KindBuild: ecosystem.KindBuild, ci.KindStatic: ecosystem.KindStatic}

// DetectBuildConfig takes the checks from the workflows in base, or else from the ecosystems' defaults. It also returns the workflows' plan.
func DetectBuildConfig(base ecosystem.Tree, options DetectionOptions) (ecosystem.BuildConfig, ci.Plan, error) {
	plan := ci.Read(ci.Tree(base), ci.Options{BaseBranch: options.BaseBranch, Repository: options.Repository})
	config, err := ecosystem.DetectBuildConfig(base, options.Setup, options.Verify)
	if err != nil {
		return config, plan, err
	}
	for _, job := range plan.Jobs {
		for _, s := range job.Services {
			config.Services = append(config.Services, service.Declaration{Job: job.Name, Name: s.Name, Image: s.Image, Options: s.Options, Env: s.Env, Ports: s.Ports})
		}
	}
	if len(options.Verify) > 0 {
		for i, check := range config.Checks {
			if kind, isCheck := checkKinds[ci.ClassifyCommand(ci.Tree(base), check.Command)]; isCheck {
				config.Checks[i].Kind = kind
			}
		}
		return config, plan, nil
	}
	for _, err := range plan.Errors {
		config.DetectionLog = append(config.DetectionLog, "an invalid workflow, which afk skips: "+err.Error())
		config.DeferredSteps = append(config.DeferredSteps, task.DeferredStep{Name: "an invalid workflow", Reason: err.Error()})
	}
	for _, step := range plan.Deferred {
		config.DeferredSteps = append(config.DeferredSteps, task.DeferredStep{Name: strings.TrimSuffix(step.Job+": "+step.Name, ": "), Reason: step.Reason})
	}
	if len(plan.Jobs) > 0 {
		config = applyJobs(config, plan.Jobs, len(options.Setup) == 0)
	}
	return config, plan, nil
}

// applyJobs returns config with the checks of jobs, and with its own as the fallback.
func applyJobs(config ecosystem.BuildConfig, jobs []ci.Job, includeSetup bool) ecosystem.BuildConfig {
	defaults, defaultSetup := config.Checks, config.Setup
	config.Checks, config.IsSetupOptional = nil, includeSetup
	config.DetectionLog = slices.DeleteFunc(config.DetectionLog, func(line string) bool { return line == ecosystem.NoChecksMessage })
	for _, job := range jobs {
		config.DetectionLog = append(config.DetectionLog, "checks: from the CI job "+job.Name)
		for _, step := range job.Steps {
			switch {
			case step.Kind != ci.KindSetup && len(config.Checks) == maxWorkflowChecks:
				config.DeferredSteps = append(config.DeferredSteps, task.DeferredStep{Name: step.Name, Reason: fmt.Sprintf("afk runs at most %d checks", maxWorkflowChecks)})
			case step.Kind != ci.KindSetup:
				config.Checks = append(config.Checks, ecosystem.Check{
					Name: step.Name, Command: step.Command, Kind: checkKinds[step.Kind], Job: job.Name, Programs: step.Programs, IsDeferrable: true,
				})
				if step.Prefetch {
					config.PublicPrefetch = append(config.PublicPrefetch, step.Command)
				}
			case includeSetup && (!step.PlainInstall || !hasSetupForDir(defaultSetup, step.Dir)) && !slices.Contains(config.Setup, step.Command):
				config.Setup = append(slices.Clip(config.Setup), step.Command)
			}
		}
	}
	config.FallbackChecks = slices.DeleteFunc(defaults, func(check ecosystem.Check) bool {
		return slices.ContainsFunc(config.Checks, func(fromCI ecosystem.Check) bool { return fromCI.Name == check.Name })
	})
	return config
}

func hasSetupForDir(setup []string, dir string) bool {
	return slices.ContainsFunc(setup, func(command string) bool {
		rest, isNested := strings.CutPrefix(command, "cd ")
		return !isNested && path.Clean(dir) == "." || isNested && strings.HasPrefix(rest, path.Clean(dir)+" ")
	})
}
