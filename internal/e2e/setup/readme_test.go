package setup_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/afk/afk/bot/agent"
	"github.com/afk/afk/bot/options"
	"github.com/afk/afk/bot/workflow"
	"github.com/afk/afk/internal/fixture"
	"github.com/afk/afk/internal/testenv"
)

func readProjectFile(t *testing.T, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(testenv.ModuleRoot(), name))
	requireNoError(t, err)
	return content
}

func TestReadmeWorkflowIsValid(t *testing.T) {
	t.Parallel()
	block := regexp.MustCompile("(?s)```yaml\n(name: afk\n.*?)```").FindSubmatch(readProjectFile(t, "README.md"))
	if block == nil {
		t.Fatal("README.md contains no workflow")
	}
	steps := newLocalClone(t, fileMap{workflow.Path: string(block[1])}).lintAndParseWorkflow().Jobs.Afk.Steps
	if len(steps) != 1 || steps[0].Uses != afkStep.Uses {
		t.Fatalf("steps = %+v; expected only afk's", steps)
	}

	// actionlint knows the inputs of only local and popular actions.
	var action struct{ Inputs map[string]any }
	requireNoError(t, yaml.Unmarshal(readProjectFile(t, "action.yml"), &action))
	for name := range steps[0].With {
		if action.Inputs[name] == nil {
			t.Errorf("action.yml has no input %q", name)
		}
	}
	inputs, err := json.Marshal(steps[0].With)
	requireNoError(t, err)
	inputs = regexp.MustCompile(`\$\{\{ secrets\.\w+ \}\}`).ReplaceAll(inputs, []byte(fixture.ModelKey))
	_, err = agent.BuildCatalog().Parse(nil, []string{options.InputsVariable + "=" + string(inputs)})
	requireNoError(t, err)
}
