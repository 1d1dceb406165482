package ci

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/afk/afk/bot/text"
)

// plannedStep is a run: step whose expressions are evaluated.
type plannedStep struct {
	name, script, shell, directory string
	outputID                       string // names the step's GITHUB_OUTPUT file
	jobEnv, stepEnv                map[string]string
	analysis                       analysis
}

// stepPlanner plans the steps of a job or of a composite action.
type stepPlanner struct {
	reader   *reader
	job      *candidate
	jobEnv   map[string]string
	defaults runDefaults
	depth    int
}

// planSteps plans steps in the scope s. others are the job's other matrix entries.
func (p stepPlanner) planSteps(steps []stepSpec, s scope, others []scope) {
	for _, step := range steps {
		if !p.reader.consumeBudget() {
			return
		}
		s.hasEnvFile = p.job.hasEnvFile
		holds, known := s.withEnv(s.interpolateMap(&step.Env)).evaluateCondition(step.If)
		switch {
		case !known:
			if !isPlumbing(getActionName(step.Uses)) {
				p.planOnlyIfStatic(step, s, reasonUnknown)
			}
		case holds && step.Parallel != nil:
			p.planSteps(step.Parallel, s, others)
		case holds:
			p.planStep(step, s)
		default:
			p.planStepOfOtherEntry(step, s, others)
		}
	}
}

// planStepOfOtherEntry handles a step that the preferred matrix entry skips.
func (p stepPlanner) planStepOfOtherEntry(step stepSpec, s scope, others []scope) {
	for _, other := range others {
		other.steps = maps.Clone(s.steps)
		if holds, known := other.evaluateCondition(step.If); known && !holds {
			continue
		}
		p.jobEnv = other.env
		p.planOnlyIfStatic(step, other, "it runs only in another matrix entry")
		return
	}
}

// planOnlyIfStatic handles a step whose condition may not hold. A static check rarely
// depends on its condition, so it runs; anything else is deferred for reason.
func (p stepPlanner) planOnlyIfStatic(step stepSpec, s scope, reason string) {
	trial := p
	trial.job = &candidate{checkout: p.job.checkout, steps: slices.Clip(p.job.steps)}
	trial.planStep(step, s)
	steps := trial.job.steps[len(p.job.steps):]
	if s.runnerOS == "Linux" && len(trial.job.deferred) == 0 && len(steps) == 1 && steps[0].analysis.kind == KindStatic && !steps[0].analysis.mutates {
		p.job.steps = append(p.job.steps, steps...)
	} else if len(steps)+len(trial.job.deferred)+len(step.Parallel) > 0 {
		p.deferStep(step, s, reason)
	}
}

func (p stepPlanner) planStep(step stepSpec, s scope) {
	ownEnv := s.interpolateMap(&step.Env)
	s = s.withEnv(ownEnv)
	if step.Uses != "" {
		if directory, isLocal := getLocalPath(step.Uses); isLocal {
			p.planLocalAction(step, s, directory)
			return
		}
		var isCommand bool
		if step, isCommand = p.translateAction(step, s); !isCommand {
			return
		}
	}
	planned := p.evaluateStep(step, s)
	if planned.analysis.systemInstall != "" && !strings.Contains(planned.analysis.systemInstall, "@afk:") {
		p.job.toolchain = append(p.job.toolchain, ToolchainStep{Run: planned.analysis.systemInstall})
	}
	reason := planned.getDeferralReason(ownEnv)
	if reason == "" && planned.analysis.hadRootCommand {
		p.deferStep(step, s, "its sudo commands need root")
	}
	switch {
	case planned.analysis.isPlumbing():
	case s.interpolateExpressions(step.ContinueOnError) == "true" && planned.analysis.kind != KindSetup:
		s.steps[step.ID] = getOutputs(nil)
	case reason != "":
		p.deferStep(step, s, reason)
	default:
		s.steps[step.ID] = func(name string) string { return "@afk:output:" + planned.outputID + "/" + name + "@" }
		p.job.steps = append(p.job.steps, planned)
		p.job.hasEnvFile = p.job.hasEnvFile || planned.analysis.variables["GITHUB_ENV"]
	}
}

func (p stepPlanner) evaluateStep(step stepSpec, s scope) plannedStep {
	planned := plannedStep{
		name:      getStepName(step, s),
		script:    strings.TrimSpace(s.interpolateExpressions(step.Run)),
		shell:     s.interpolateExpressions(cmp.Or(step.Shell, p.defaults.Shell)),
		directory: p.resolveDirectory(s.interpolateExpressions(cmp.Or(step.Directory, p.defaults.Directory))),
		outputID:  strconv.Itoa(len(p.job.steps)),
		jobEnv:    p.jobEnv,
		stepEnv:   maps.Clone(s.env),
	}
	maps.DeleteFunc(planned.stepEnv, func(name, value string) bool {
		inherited, ok := p.jobEnv[name]
		return ok && inherited == value
	})
	planned.analysis, planned.script = p.reader.analyzeStep(planned)
	return planned
}

func cleanDirectory(directory string) string {
	return path.Clean(strings.Replace(directory, workspaceValue, ".", 1))
}

// resolveDirectory makes a working directory relative to the root of the checkout.
func (p stepPlanner) resolveDirectory(directory string) string {
	directory = cleanDirectory(directory)
	if relative, ok := strings.CutPrefix(directory+"/", p.job.checkout+"/"); ok && p.job.checkout != "" {
		return path.Clean(relative)
	}
	return directory
}

// getDeferralReason returns why the step cannot run, or "". Secrets that it only inherits,
// and the workflow's token, are dropped unless its scripts read them.
func (s plannedStep) getDeferralReason(ownEnv map[string]string) string {
	inputs := s.script + s.directory + s.shell
	for _, env := range []map[string]string{s.jobEnv, s.stepEnv} {
		for name, value := range env {
			if s.analysis.variables[name] || strings.Contains(ownEnv[name], secretValue) {
				inputs += value
			}
		}
	}
	switch {
	case s.analysis.reason == reasonPublishes:
		return reasonPublishes
	case hasSecret(inputs):
		return "it needs a secret"
	case isUnavailable(inputs):
		return reasonUnknown
	}
	return s.analysis.reason
}

func (p stepPlanner) planLocalAction(step stepSpec, s scope, directory string) {
	file := path.Join(directory, "action.yml")
	if !p.reader.paths[file] {
		file = path.Join(directory, "action.yaml")
	}
	var action actionSpec
	if p.depth >= maxDepth || !p.reader.paths[file] || !p.reader.decodeFile(file, &action) || action.Runs.Using != "composite" {
		p.deferStep(step, s, "it is not a readable composite action within the nesting limit")
		return
	}
	if s.interpolateExpressions(step.ContinueOnError) == "true" {
		return
	}
	inner := s
	inner.inputs, inner.steps = map[string]any{}, map[string]outputs{}
	inner.github.ActionPath = path.Join(workspaceValue, directory)
	for name, input := range action.Inputs {
		inner.inputs[name] = s.interpolateExpressions(input.Default)
	}
	for name, value := range s.interpolateMap(&step.With) {
		inner.inputs[name] = value
	}
	if slices.ContainsFunc(action.Runs.Steps, func(step stepSpec) bool { return strings.Contains(step.Run, "GITHUB_ACTION_PATH") }) {
		inner = inner.withEnv(map[string]string{"GITHUB_ACTION_PATH": inner.github.ActionPath})
	}
	p.defaults, p.depth = runDefaults{}, p.depth+1
	p.planSteps(action.Runs.Steps, inner, nil)
	values := map[string]string{}
	for name, output := range action.Outputs {
		values[name] = inner.interpolateExpressions(output.Value)
	}
	s.steps[step.ID] = getOutputs(values)
}

func (p stepPlanner) deferStep(step stepSpec, s scope, reason string) {
	s.steps[step.ID] = getOutputs(nil)
	if s.interpolateExpressions(step.ContinueOnError) != "true" {
		p.job.deferred = append(p.job.deferred, DeferredStep{Job: p.job.name, Name: getStepName(step, s), Reason: reason})
	}
}

func getStepName(step stepSpec, s scope) string {
	firstLine, _, _ := strings.Cut(strings.TrimSpace(step.Run), "\n")
	name := cmp.Or(step.Name, getActionName(step.Uses), firstLine, fmt.Sprintf("step %q", step.ID))
	if value := s.interpolateExpressions(name); !strings.Contains(value, "@afk:") {
		name = cmp.Or(value, name)
	}
	return text.Truncate(text.CollapseWhitespace(name), maxNameBytes)
}
