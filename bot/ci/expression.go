package ci

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"

	"gitea.dev/actionslib/pkg/expreval"
	"gitea.dev/actionslib/pkg/exprparser"
	"gitea.dev/actionslib/pkg/model"
	"go.yaml.in/yaml/v4"

	"github.com/afk/afk/bot/text"
)

// A placeholder, @afk:KIND:ARGUMENT@, represents a value that planning cannot compute.
// quoteWord turns those that are known at run time into shell expansions.
const (
	secretValue    = "@afk:secret:@"
	tokenValue     = "@afk:token:@"
	unknownValue   = "@afk:unknown:@"
	workspaceValue = "@afk:env:GITHUB_WORKSPACE@"
	maxValueBytes  = 64 << 10
)

var placeholder = text.NewLazyRegexp(`@afk:(\w+):([\w./-]*)@`)

var errUnknownValue = errors.New("the value is known only in CI")

func hasSecret(s string) bool {
	return strings.Contains(s, secretValue) || strings.Contains(s, tokenValue)
}

func isUnavailable(s string) bool { return hasSecret(s) || strings.Contains(s, unknownValue) }

// outputs returns the value of a step's or a job's output.
type outputs func(name string) string

// scope holds the contexts of expressions. Copies share steps and needs.
type scope struct {
	github       model.GithubContext
	runnerOS     string
	env          map[string]string
	matrix       map[string]any
	inputs       map[string]any
	steps, needs map[string]outputs
	hasEnvFile   bool // a step may define variables in GITHUB_ENV
}

func newScope(options Options, inputs map[string]any) scope {
	owner, name, _ := strings.Cut(options.Repository, "/")
	repository := map[string]any{
		"full_name": options.Repository, "name": name, "fork": false,
		"default_branch": options.BaseBranch, "owner": map[string]any{"login": owner},
	}
	return scope{runnerOS: "Linux", inputs: inputs, needs: map[string]outputs{}, github: model.GithubContext{
		EventName: "pull_request", Repository: options.Repository, RepositoryOwner: owner, Actor: "afk",
		Ref: "refs/pull/1/merge", RefName: "1/merge", RefType: "branch", HeadRef: "afk", BaseRef: options.BaseBranch,
		RunID: "1", RunNumber: "1", RunAttempt: "1", Sha: "@afk:sha:@", Token: tokenValue, Workspace: workspaceValue,
		Event: map[string]any{"action": "opened", "repository": repository, "pull_request": map[string]any{
			"draft": false, "merged": false, "state": "open", "labels": []any{}, "user": map[string]any{"login": "afk"},
			"head": map[string]any{"ref": "afk", "repo": repository},
			"base": map[string]any{"ref": options.BaseBranch, "repo": repository},
		}},
	}}
}

// getReference returns the property path of node, such as [steps build outputs version].
func getReference(node exprparser.ExprNode) []string {
	switch node := node.(type) {
	case *exprparser.VariableNode:
		return []string{strings.ToLower(node.Name)}
	case *exprparser.ObjectDerefNode:
		return append(getReference(node.Receiver), node.Property)
	case *exprparser.IndexAccessNode:
		if index, ok := node.Index.(*exprparser.StringNode); ok {
			return append(getReference(node.Operand), index.Value)
		}
		return append(getReference(node.Operand), "*")
	}
	return []string{""}
}

// bindReference adds the value of reference to environment, and returns it if it may be a placeholder.
func (s scope) bindReference(environment *exprparser.EvaluationEnvironment, reference []string) string {
	if len(reference) < 2 {
		return ""
	}
	name, value := reference[1], unknownValue
	isOutput := len(reference) == 4 && reference[2] == "outputs"
	switch reference[0] {
	case "secrets":
		environment.Secrets[name] = secretValue
		if strings.EqualFold(name, "GITHUB_TOKEN") {
			environment.Secrets[name] = tokenValue
		}
	case "env":
		if _, ok := s.env[name]; !ok && s.hasEnvFile {
			environment.Env[name] = "@afk:env:" + name + "@"
		}
		return environment.Env[name]
	case "inputs":
		return exprparser.CoerceToString(s.inputs[name])
	case "matrix":
		value, _ := s.matrix[name].(string)
		return value
	case "job":
		if name == "services" {
			return unknownValue
		}
	case "steps":
		if environment.Steps[name] == nil {
			environment.Steps[name] = &model.StepResult{Outputs: map[string]string{}}
		}
		if isOutput {
			value = "" // the output of a skipped step
			if get := s.steps[name]; get != nil {
				value = get(reference[3])
			}
			environment.Steps[name].Outputs[reference[3]] = value
			return value
		}
	case "needs":
		if environment.Needs[name].Outputs == nil {
			environment.Needs[name] = exprparser.Needs{Result: "success", Outputs: map[string]string{}}
		}
		if isOutput {
			if get := s.needs[name]; get != nil {
				value = get(reference[3])
			}
			environment.Needs[name].Outputs[reference[3]] = value
			return value
		}
	}
	return ""
}

// evaluateExpression computes one expression. It fails if the result depends on the text of a placeholder.
func (s scope) evaluateExpression(source string, status exprparser.DefaultStatusCheck) (any, error) {
	environment := &exprparser.EvaluationEnvironment{
		Github: &s.github, Env: map[string]string{}, Matrix: s.matrix, Inputs: s.inputs, Job: &model.JobContext{Status: "success"},
		Secrets: map[string]string{}, Steps: map[string]*model.StepResult{}, Needs: map[string]exprparser.Needs{},
		Runner:    map[string]any{"os": s.runnerOS, "arch": "X64", "temp": "@afk:env:RUNNER_TEMP@", "workspace": "@afk:env:RUNNER_TEMP@"},
		HashFiles: func([]reflect.Value) (any, error) { return "0", nil },
	}
	maps.Copy(environment.Env, s.env)
	var hasPlaceholder, hasComparison, mayBeUndefined bool
	expreval.Match("${{ "+source+" }}", func(node exprparser.ExprNode) bool {
		reference := getReference(node)
		value := s.bindReference(environment, reference)
		hasPlaceholder = hasPlaceholder || strings.Contains(value, "@afk:") && !hasSecret(value)
		mayBeUndefined = mayBeUndefined || reference[0] == "vars" || slices.Equal(reference, []string{"github", "event"})
		hasComparison = hasComparison || value == unknownValue && reference[0] == "matrix" && len(reference) > 2 // a placeholder has no properties
		switch node.(type) {
		case *exprparser.CompareOpNode, *exprparser.FuncCallNode, *exprparser.NotOpNode, *exprparser.LogicalOpNode:
			hasComparison = true
		}
		return false
	})
	isCondition := status != exprparser.DefaultStatusCheckNone
	if hasPlaceholder && (hasComparison || isCondition) {
		return nil, errUnknownValue
	}
	value, err := exprparser.NewInterpeter(environment, exprparser.Config{Context: "step"}).Evaluate(source, status)
	if err == nil && mayBeUndefined && !isCondition && !hasComparison && exprparser.CoerceToString(value) == "" {
		return nil, errUnknownValue
	}
	return value, err
}

// interpolateExpressions replaces the expressions in value. The result is unknownValue if one cannot be computed.
func (s scope) interpolateExpressions(value string) string {
	result, err := expreval.New(s.evaluateExpression).Interpolate(value)
	switch {
	case err == nil && len(result) <= maxValueBytes && !strings.ContainsRune(result, 0):
		return result
	case expreval.ReadsContext(value, "secrets") && strings.Contains(value, "secrets"):
		return secretValue
	}
	return unknownValue
}

// evaluateCondition evaluates an if: key, assuming that everything before it succeeded.
func (s scope) evaluateCondition(condition string) (holds, known bool) {
	holds, err := expreval.New(s.evaluateExpression).EvalBool(condition, exprparser.DefaultStatusCheckSuccess)
	return holds, err == nil
}

// evaluateNode returns a copy of node with its expressions evaluated.
func (s scope) evaluateNode(node *yaml.Node) (*yaml.Node, bool) {
	result := cloneNode(node)
	return result, node.Kind == 0 || expreval.New(s.evaluateExpression).EvaluateYamlNode(result) == nil
}

func cloneNode(node *yaml.Node) *yaml.Node {
	clone := *node
	clone.Content = nil
	for _, child := range node.Content {
		clone.Content = append(clone.Content, cloneNode(child))
	}
	return &clone
}

// interpolateMap evaluates a mapping of scalars, such as env or with.
func (s scope) interpolateMap(node *yaml.Node) map[string]string {
	if node.Kind == yaml.ScalarNode {
		node, _ = s.evaluateNode(node)
	}
	values := map[string]string{}
	for i := 0; i+1 < len(node.Content); i += 2 {
		values[node.Content[i].Value] = s.interpolateExpressions(strings.Join(listScalars(node.Content[i+1]), ""))
	}
	return values
}

// withEnv returns a scope in which the variables in env override those of s.
func (s scope) withEnv(env map[string]string) scope {
	merged := map[string]string{}
	maps.Copy(merged, s.env)
	maps.Copy(merged, env)
	s.env = merged
	return s
}
