package workflow

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"go.yaml.in/yaml/v4"

	"github.com/afk/afk/bot/ecosystem"
	"github.com/afk/afk/bot/text"
)

const maxFileBytes = 512 << 10 // a larger workflow file counts as unreadable

// SampleBranch is a representative work branch name for matching branch filters and rules.
const SampleBranch = "afk/1-example"

// A ScanResult summarizes a repository's existing workflows.
type ScanResult struct {
	CIWorkflows     []string // names of the workflows that run on afk's branches
	AFKJobs         []Job
	UnreadablePaths []string
}

// Job is a job that runs afk.
type Job struct {
	Path           string
	HasCustomToken bool              // passes an App or a token other than the job's
	Permissions    map[string]string // of the job's token; nil if left to the repository's default
}

type workflowFile struct {
	Name        string
	On          any
	Permissions any
	Jobs        map[string]struct {
		Permissions any
		Steps       []struct {
			Uses string
			With map[string]string
		}
	}
}

// ScanTree parses the workflow files in tree.
func ScanTree(tree ecosystem.Tree) (result ScanResult) {
	for _, name := range slices.Sorted(slices.Values(tree.Paths)) {
		if path.Dir(name) != workflowsDir || path.Ext(name) != ".yml" && path.Ext(name) != ".yaml" {
			continue
		}
		var f workflowFile
		if err := yaml.Unmarshal([]byte(readTextFile(tree, name)), &f); err != nil || f.On == nil {
			result.UnreadablePaths = append(result.UnreadablePaths, name)
			continue
		}
		jobs, title := f.listAFKJobs(name), cmp.Or(f.Name, name)
		result.AFKJobs = append(result.AFKJobs, jobs...)
		if len(jobs) == 0 && name != Path && f.runsOnWorkBranches() && !slices.Contains(result.CIWorkflows, title) {
			result.CIWorkflows = append(result.CIWorkflows, title)
		}
	}
	return result
}

// readTextFile returns a file's decoded content, or "" if it is unreadable or too large.
func readTextFile(tree ecosystem.Tree, name string) string {
	content, err := tree.Read(name)
	if err != nil || len(content) > maxFileBytes {
		return ""
	}
	decoded, _ := text.DecodeFile(content)
	return decoded
}

func (f workflowFile) listAFKJobs(name string) (jobs []Job) {
	for _, job := range f.Jobs {
		for _, step := range job.Steps {
			if !strings.HasPrefix(strings.ToLower(step.Uses), actionRepository+"@") {
				continue
			}
			if job.Permissions == nil {
				job.Permissions = f.Permissions
			}
			token := strings.ToLower(step.With["github-token"])
			isJobToken := token == "" || strings.Contains(token, "github.token") || strings.Contains(token, "secrets.github_token")
			jobs = append(jobs, Job{name, step.With["app-id"] != "" || !isJobToken, parsePermissions(job.Permissions)})
		}
	}
	return jobs
}

func (f workflowFile) runsOnWorkBranches() bool {
	events, _ := f.On.(map[string]any)
	if events == nil {
		events = map[string]any{}
		for _, name := range toStringList(f.On) {
			events[name] = nil
		}
	}
	has := func(event string) bool { _, ok := events[event]; return ok }
	push, _ := events["push"].(map[string]any)
	switch {
	case has("pull_request") || has("pull_request_target"):
		return true
	case push["branches"] != nil:
		return matchesWorkBranch(toStringList(push["branches"]))
	case push["branches-ignore"] != nil:
		return !matchesWorkBranch(toStringList(push["branches-ignore"]))
	}
	return has("push") && push["tags"] == nil && push["tags-ignore"] == nil
}

// matchesWorkBranch applies a branch filter to SampleBranch. The last matching pattern takes precedence.
func matchesWorkBranch(patterns []string) (matches bool) {
	for _, pattern := range patterns {
		pattern, negated := strings.CutPrefix(pattern, "!")
		if ok, _ := doublestar.Match(pattern, SampleBranch); ok {
			matches = !negated
		}
	}
	return matches
}

// toStringList converts a YAML string or sequence of strings to a slice.
func toStringList(v any) (all []string) {
	items, ok := v.([]any)
	if !ok {
		items = []any{v}
	}
	for _, item := range items {
		if s, ok := item.(string); ok {
			all = append(all, s)
		}
	}
	return all
}
