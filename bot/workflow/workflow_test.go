package workflow

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"

	"github.com/afk/afk/bot/ecosystem"
)

func newTree(files map[string]string) ecosystem.Tree {
	return ecosystem.Tree{Paths: slices.Collect(maps.Keys(files)), Read: func(path string) ([]byte, error) { return []byte(files[path]), nil }}
}

// evaluateExpression evaluates s as GitHub would. It fails on any expression but an escaped literal.
func evaluateExpression(t *testing.T, s string) string {
	if !strings.Contains(s, "${{") {
		return s
	}
	match := regexp.MustCompile(`^\$\{\{ fromJSON\('([^'{}]*)'\) \}\}$`).FindStringSubmatch(s)
	if match == nil || json.Unmarshal([]byte(match[1]), &s) != nil {
		t.Fatalf("%q contains an unescaped expression", s)
	}
	return s
}

func FuzzWorkflowEscapesNames(f *testing.F) {
	for _, name := range []string{"ci", "1.10", "null", ".inf", "a: b #c", "it's", "a\nb: c", "${{ secrets.X }}", "}} ${{", "<steps>\n", "\u0085\u2028\x7f", `\"`} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if name == "" || name == "afk" || !utf8.ValidString(name) {
			return
		}
		rendered := Workflow{Label: name, Base: name, RunnerLabel: name, CIWorkflows: []string{name}}.String()
		var got struct {
			On struct {
				Run struct{ Workflows []string } `yaml:"workflow_run"`
			}
			Jobs map[string]struct {
				If     string
				RunsOn string `yaml:"runs-on"`
				Steps  []struct{ With map[string]string }
			}
		}
		if err := yaml.Unmarshal([]byte(rendered), &got); err != nil {
			t.Fatalf("%v in:\n%s", err, rendered)
		}
		job := got.Jobs["afk"]
		if len(job.Steps) != 1 || len(got.On.Run.Workflows) != 1 || strings.Contains(job.If+got.On.Run.Workflows[0], "${{") {
			t.Fatalf("the name changed the workflow's structure:\n%s", rendered)
		}
		for _, value := range []string{job.RunsOn, job.Steps[0].With["label"], job.Steps[0].With["base"]} {
			if evaluateExpression(t, value) != name {
				t.Errorf("name %q was rendered as %q; expected it to evaluate to the name", name, value)
			}
		}
	})
}

func TestWorkflowUsesActionRefForVersion(t *testing.T) {
	for version, ref := range map[string]string{
		"v1.2.3": "v1", "v0.4.0": "v0", "v12.0.1": "v12", "v2.0.0-rc.1": "v2.0.0-rc.1",
		"": "main", "(devel)": "main", "dev": "main", "source-0123456789ab": "main", "v1.2.3+dirty": "main",
		"v0.0.0-20260102030405-0123456789ab": "main", "v1.2.4-0.20260102030405-0123456789ab": "main", "v2.0.0-rc.1.0.20260102030405-0123456789ab": "main",
	} {
		rendered := Workflow{Version: version}.String()
		if !strings.Contains(rendered, "uses: "+actionRepository+"@"+ref+"\n") || !strings.Contains(rendered, "/blob/"+ref+"/docs/") {
			t.Errorf("version %q: expected ref %s in:\n%s", version, ref, rendered)
		}
	}
}

func TestScanTreeResolvesJobPermissionsAndToken(t *testing.T) {
	const afk = "steps: [{uses: Afk/afk@main"
	for source, expected := range map[string]struct {
		missingCount int
		ownToken     bool
	}{
		Workflow{}.String():              {0, false},
		Workflow{UsesApp: true}.String(): {0, true},
		"on: issues\npermissions: write-all\njobs: {a: {" + afk + "}]}}":                              {0, false},
		"on: issues\npermissions: write-all\njobs: {a: {permissions: {}, " + afk + "}]}}":             {6, false},
		"on: issues\njobs: {a: {" + afk + ", with: {github-token: '${{ secrets.GITHUB_TOKEN }}'}}]}}": {6, false},
		"on: issues\njobs: {a: {" + afk + ", with: {github-token: '${{ secrets.PAT }}'}}]}}":          {6, true},
	} {
		jobs := ScanTree(newTree(map[string]string{Path: source})).AFKJobs
		if len(jobs) != 1 || len(ListMissingPermissions(jobs[0].Permissions)) != expected.missingCount || jobs[0].HasCustomToken != expected.ownToken {
			t.Errorf("ScanTree().AFKJobs = %+v; expected %+v for:\n%s", jobs, expected, source)
		}
	}
}

func FuzzScanTreeAssignsOneCategory(f *testing.F) {
	for _, source := range []string{Workflow{}.String(), "on: [push]", "on: {push: {branches: ['**', '!afk/[', 1]}}\npermissions: [a]", "on: &a [*a]"} {
		f.Add(source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		if e := ScanTree(newTree(map[string]string{workflowsDir + "/ci.yml": source})); len(e.CIWorkflows)+len(e.UnreadablePaths)+min(len(e.AFKJobs), 1) > 1 {
			t.Errorf("ScanTree(%q) = %+v; expected at most one category", source, e)
		}
	})
}
