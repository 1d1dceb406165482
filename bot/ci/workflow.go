package ci

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gitea.dev/actionslib/pkg/model"
	"go.yaml.in/yaml/v4"

	"github.com/afk/afk/bot/text"
)

// These types keep scalars as strings, because almost any of them can be an expression.

type workflow struct {
	On       yaml.Node
	Env      yaml.Node
	Defaults struct{ Run runDefaults }
	Jobs     jobList
}

type runDefaults struct {
	Shell     string
	Directory string `yaml:"working-directory"`
}

type jobSpec struct {
	id                         string
	line                       int
	If, Uses                   string
	Needs, Env, With, Strategy yaml.Node
	Container, Environment     yaml.Node
	Services                   yaml.Node
	Outputs                    map[string]string
	RunsOn                     yaml.Node `yaml:"runs-on"`
	ContinueOnError            string    `yaml:"continue-on-error"`
	Defaults                   struct{ Run runDefaults }
	Steps                      []stepSpec
}

type stepSpec struct {
	Parallel                       []stepSpec
	ID, Name, If, Uses, Run, Shell string
	Env, With                      yaml.Node
	Directory                      string `yaml:"working-directory"`
	ContinueOnError                string `yaml:"continue-on-error"`
}

type actionSpec struct {
	Inputs  map[string]struct{ Default string }
	Outputs map[string]struct{ Value string }
	Runs    struct {
		Using string
		Steps []stepSpec
	}
}

// jobList is the jobs mapping in declaration order.
type jobList []*jobSpec

// UnmarshalYAML decodes the jobs mapping.
func (l *jobList) UnmarshalYAML(node *yaml.Node) error {
	var jobs map[string]jobSpec
	if err := node.Decode(&jobs); err != nil {
		return err
	}
	for i := 0; i < len(node.Content); i += 2 {
		key := node.Content[i]
		job := jobs[key.Value]
		job.id, job.line = key.Value, key.Line
		*l = append(*l, &job)
	}
	return nil
}

// yamlLine matches the position in an error of the YAML library; the last match is the most precise.
var yamlLine = text.NewLazyRegexp(`(?:line |\bL)(\d+)`)

// decodeFile decodes a YAML file into target, or records an error and returns false.
func (r *reader) decodeFile(name string, target any) bool {
	content, err := r.readFile(name)
	if err == nil && !hasYAMLContent(content) {
		return false
	}
	var node *yaml.Node
	if err == nil {
		node, err = model.ReadWorkflowNode(strings.NewReader(content))
	}
	if err == nil {
		normalizeBooleans(node)
		err = node.Decode(target)
	}
	if err == nil {
		return true
	}
	line := 1
	for _, match := range yamlLine().FindAllStringSubmatch(err.Error(), -1) {
		line, _ = strconv.Atoi(match[1])
	}
	r.addError(name, line, text.Truncate(text.CollapseWhitespace(err.Error()), 300))
	return false
}

// normalizeBooleans lowercases True and TRUE, which are decoded into strings.
func normalizeBooleans(node *yaml.Node) {
	if node.Kind == yaml.ScalarNode && node.ShortTag() == "!!bool" {
		node.Value = strings.ToLower(node.Value)
	}
	for i, child := range node.Content {
		if node.Kind != yaml.MappingNode || i%2 == 1 {
			normalizeBooleans(child)
		}
	}
}

func hasYAMLContent(content string) bool {
	for line := range strings.Lines(content) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			return true
		}
	}
	return false
}

// getChild returns the value of key in a mapping, or an empty node.
func getChild(node *yaml.Node, key string) *yaml.Node {
	for i := 0; node.Kind == yaml.MappingNode && i+1 < len(node.Content); i += 2 {
		if node.Content[i].Value == key {
			return node.Content[i+1]
		}
	}
	return &yaml.Node{}
}

// listScalars returns the scalars in node, including the keys of mappings.
func listScalars(node *yaml.Node) []string {
	if node.Kind == yaml.ScalarNode && node.ShortTag() != "!!null" {
		return []string{node.Value}
	}
	var values []string
	for _, child := range node.Content {
		values = append(values, listScalars(child)...)
	}
	return values
}

func (w *workflow) runsOnPullRequest(branch string) bool {
	if w.On.Kind != yaml.MappingNode {
		return slices.Contains(listScalars(&w.On), "pull_request")
	}
	trigger := getChild(&w.On, "pull_request")
	types := listScalars(getChild(trigger, "types"))
	branches := listScalars(getChild(trigger, "branches"))
	return trigger.Kind != 0 &&
		(len(types) == 0 || slices.Contains(types, "synchronize") || slices.Contains(types, "opened")) &&
		(len(branches) == 0 || matchesBranch(branches, branch)) &&
		!matchesBranch(listScalars(getChild(trigger, "branches-ignore")), branch)
}

// matchesBranch applies GitHub's filter patterns, in which ? and + are quantifiers and the last match decides.
func matchesBranch(patterns []string, branch string) bool {
	toRegexp := strings.NewReplacer("**", ".*", "*", "[^/]*", ".", `\.`, "(", `\(`, ")", `\)`, "|", `\|`, "$", `\$`, "{", `\{`)
	matched := false
	for _, pattern := range patterns {
		pattern, negated := strings.CutPrefix(pattern, "!")
		if ok, _ := regexp.MatchString("^"+toRegexp.Replace(pattern)+"$", branch); ok {
			matched = !negated
		}
	}
	return matched
}
