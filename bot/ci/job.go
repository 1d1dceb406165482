package ci

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"gitea.dev/actionslib/pkg/expreval"
	"go.yaml.in/yaml/v4"
)

const reasonUnknown = "it depends on a value that is known only in CI"

// candidate is a planned job, before conflicts with other jobs are resolved.
type candidate struct {
	name       string
	reason     string // why the whole job is deferred
	checkout   string // the path input of actions/checkout
	steps      []plannedStep
	deferred   []DeferredStep
	toolchain  []ToolchainStep
	services   []Service
	hasEnvFile bool // a planned step uses GITHUB_ENV

	hasOtherEntries bool // of the matrix
}

// workflowPlanner plans the jobs of one workflow.
type workflowPlanner struct {
	reader       *reader
	workflow     *workflow
	file, prefix string
	scope        scope
	depth        int
	runs         map[string]bool // by job ID, for visited jobs
}

func (r *reader) planWorkflow(w *workflow, file, prefix string, inputs map[string]any, depth int) {
	s := newScope(r.options, inputs)
	p := workflowPlanner{r, w, file, prefix, s.withEnv(s.interpolateMap(&w.Env)), depth, map[string]bool{}}
	if len(w.Jobs) == 0 {
		r.addError(file, 1, "the workflow has no jobs")
	}
	for _, job := range w.Jobs {
		p.visitJob(job)
	}
}

// visitJob plans job after the jobs that it needs, and reports whether CI may run it.
func (p *workflowPlanner) visitJob(job *jobSpec) bool {
	if runs, visited := p.runs[job.id]; visited || !p.reader.consumeBudget() {
		return runs
	}
	p.runs[job.id] = true // ends a cycle
	hasSkippedNeed := false
	for _, id := range listScalars(&job.Needs) {
		index := slices.IndexFunc(p.workflow.Jobs, func(other *jobSpec) bool { return strings.EqualFold(other.id, id) })
		if index < 0 {
			p.reader.addError(p.file, job.line, fmt.Sprintf("job %q needs the undefined job %q", job.id, id))
		} else if !p.visitJob(p.workflow.Jobs[index]) {
			hasSkippedNeed = true
		}
	}
	holds, known := p.scope.evaluateCondition(job.If)
	condition := job.If
	if !strings.Contains(condition, "${{") {
		condition = "${{ " + cmp.Or(condition, "true") + " }}"
	}
	if known && !holds || hasSkippedNeed && !expreval.CallsFunction(condition, "always", "cancelled", "failure") {
		p.runs[job.id] = false
		return false
	}
	c := &candidate{name: p.prefix + "/" + job.id}
	if known {
		c.reason = p.planJob(job, c)
	} else {
		c.reason = reasonUnknown
	}
	p.reader.candidates = append(p.reader.candidates, c)
	return true
}

// planJob fills c, and returns the reason to defer the whole job, if any.
func (p *workflowPlanner) planJob(job *jobSpec, c *candidate) string {
	entries, err := p.reader.expandMatrix(job, p.scope)
	switch {
	case errors.Is(err, errUnknownValue):
		return reasonUnknown
	case err != nil:
		p.reader.addError(p.file, job.line, err.Error())
		return "its matrix is invalid"
	case len(entries) == 0:
		return ""
	}
	s := entries[0]
	c.hasOtherEntries = len(entries) > 1 || slices.Contains(slices.Collect(maps.Values(s.matrix)), any(unknownValue))
	container, _ := s.evaluateNode(&job.Container)
	switch {
	case job.Uses != "":
		return p.planCall(job, s, c)
	case s.runnerOS != "Linux":
		return "it runs on another operating system"
	case job.Environment.Kind != 0:
		return "it uses a deployment environment"
	case container.Kind == yaml.MappingNode && getChild(container, "image").Value != "" || container.Kind == yaml.ScalarNode && strings.Join(listScalars(container), "") != "":
		return "it runs in a container"
	}
	s.steps = map[string]outputs{}
	c.services = readServices(&job.Services, s)
	steps := stepPlanner{reader: p.reader, job: c, jobEnv: s.env, defaults: runDefaults{
		Shell:     cmp.Or(job.Defaults.Run.Shell, p.workflow.Defaults.Run.Shell),
		Directory: cmp.Or(job.Defaults.Run.Directory, p.workflow.Defaults.Run.Directory),
	}}
	steps.planSteps(job.Steps, s, entries[1:])
	values := map[string]string{}
	for name, value := range job.Outputs {
		// Only constants cross jobs: each job has its own files.
		if value = s.interpolateExpressions(value); !strings.Contains(value, "@afk:") {
			values[name] = value
		}
	}
	p.scope.needs[job.id] = getOutputs(values)
	return c.reason
}

func getOutputs(values map[string]string) outputs {
	return func(name string) string {
		if value, ok := values[name]; ok {
			return value
		}
		return unknownValue
	}
}

// planCall plans the jobs of a reusable workflow.
func (p *workflowPlanner) planCall(job *jobSpec, s scope, c *candidate) string {
	file, isLocal := getLocalPath(job.Uses)
	if !isLocal {
		return "it calls a workflow of another repository"
	}
	var called workflow
	if p.depth >= maxDepth || !p.reader.decodeFile(file, &called) {
		return "its workflow is unreadable or nested too deeply"
	}
	inputs := map[string]any{}
	with := s.interpolateMap(&job.With)
	declared := getChild(getChild(&called.On, "workflow_call"), "inputs")
	for i := 0; i+1 < len(declared.Content); i += 2 {
		name, input := declared.Content[i].Value, declared.Content[i+1]
		value, ok := with[name]
		if !ok {
			value = s.interpolateExpressions(getChild(input, "default").Value)
		}
		inputs[name] = value
		if getChild(input, "type").Value == "boolean" && value != unknownValue {
			inputs[name] = value == "true"
		}
	}
	p.reader.planWorkflow(&called, file, c.name, inputs, p.depth+1)
	if c.hasOtherEntries {
		return "only one of its matrix entries runs here"
	}
	return ""
}

func getLocalPath(uses string) (string, bool) {
	if strings.HasPrefix(uses, "./") || strings.HasPrefix(uses, "$/") {
		return path.Clean(uses[2:]), true
	}
	return "", false
}

func readServices(node *yaml.Node, s scope) []Service {
	var services []Service
	for i := 0; i+1 < len(node.Content); i += 2 {
		spec := node.Content[i+1]
		service := Service{
			Name: node.Content[i].Value, Image: s.interpolateExpressions(cmp.Or(spec.Value, getChild(spec, "image").Value)),
			Env: s.interpolateMap(getChild(spec, "env")), Options: s.interpolateExpressions(getChild(spec, "options").Value),
		}
		maps.DeleteFunc(service.Env, func(_, value string) bool { return isUnavailable(value) })
		for _, port := range listScalars(getChild(spec, "ports")) {
			service.Ports = append(service.Ports, s.interpolateExpressions(port))
		}
		if service.Image != "" {
			services = append(services, service)
		}
	}
	return services
}
