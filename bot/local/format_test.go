package local

import (
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/afk/afk/bot/agent/rpc"
	"github.com/afk/afk/bot/task"
)

// format1Dir holds files written by commit d561bd9. Users' clones contain
// such files, so never regenerate or edit them.
const format1Dir = "testdata/format1"

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func assertEqual[T any](t *testing.T, name string, got, expected T) {
	t.Helper()
	if diff := cmp.Diff(expected, got); diff != "" {
		t.Errorf("%s (-expected +got):\n%s", name, diff)
	}
}

func readText(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	requireNoError(t, err)
	return string(content)
}

// loadFormat1State loads a state fixture, and asserts that saving it preserves every key and value.
func loadFormat1State(t *testing.T, name string) (loaded workTreeState) {
	t.Helper()
	c, stored := Clone{Root: t.TempDir()}, readText(t, filepath.Join(format1Dir, "state", name+".json"))
	path := c.joinPath(".claude/afk/state.json")
	_, err := writeIfChanged(path, stored)
	requireNoError(t, err)
	requireNoError(t, c.updateState(func(s *workTreeState) error { loaded = *s; return nil }))
	var got, expected any
	requireNoError(t, json.Unmarshal([]byte(readText(t, path)), &got))
	requireNoError(t, json.Unmarshal([]byte(stored), &expected))
	assertEqual(t, name+".json after saving", got, expected)
	return loaded
}

func TestFormat1StatePreservesStatuses(t *testing.T) {
	for name, expected := range map[string]struct {
		status task.Status
		kind   task.FinalCallKind
	}{
		"no-task":     {statusInProgress, task.FinalCallNone},
		"in-progress": {statusInProgress, task.FinalCallNone},
		"stopped":     {statusStopped, task.FinalCallNone},
		"completed":   {statusCompleted, task.FinalCallDone},
		"partial":     {task.StatusPartial, task.FinalCallDone},
		"needs-human": {task.StatusNeedsHuman, task.FinalCallAsk},
		"failed":      {task.StatusFailed, task.FinalCallGiveUp},
	} {
		t.Run(name, func(t *testing.T) {
			s := loadFormat1State(t, name)
			assertEqual(t, "role", s.Flow.Role, rpc.RoleWork)
			assertEqual(t, "flow status", s.Flow.Outcome.Status, expected.status)
			assertEqual(t, "final call", s.Flow.Report.FinalCall.Kind, expected.kind)
			if name != "no-task" {
				assertEqual(t, "task status", s.Tasks[s.Flow.Task].Status, expected.status)
			}
		})
	}
}

func TestFormat1StatePreservesLevelsAndPlanKey(t *testing.T) {
	f := loadFormat1State(t, "in-progress").Flow
	for i, expected := range []task.Confidence{task.ConfidenceHigh, task.ConfidenceMedium, task.ConfidenceLow} {
		assertEqual(t, "confidence", f.Report.Decisions[i].Confidence, expected)
	}
	for i, expected := range []task.Severity{task.SeverityCritical, task.SeverityHigh, task.SeverityMedium, task.SeverityLow} {
		assertEqual(t, "severity", f.Report.Findings[i].Severity, expected)
	}
	assertEqual(t, "plan key", task.NewPlanFile("PLAN.md", "# Greet\n\nSay hello.\n").Key(), f.Task)
}

// restoreFormat1Clone creates a clone in which d561bd9 installed its files and enabled loop mode.
func restoreFormat1Clone(t *testing.T) Clone {
	t.Helper()
	c := Clone{Root: t.TempDir(), environ: []string{"GIT_CONFIG_NOSYSTEM=1"}}
	_, err := c.runGit("init")
	requireNoError(t, err)
	c, err = Open(c.Root, c.environ)
	requireNoError(t, err)
	archive, err := txtar.ParseFile(filepath.Join(format1Dir, "clone.txtar"))
	requireNoError(t, err)
	for _, file := range archive.Files {
		_, err := writeIfChanged(c.joinPath(file.Name), strings.ReplaceAll(string(file.Data), "$ROOT", c.Root))
		requireNoError(t, err)
	}
	return c
}

func TestFormat1InstallUpdatesOnlyTheSkill(t *testing.T) {
	c := restoreFormat1Clone(t)
	assertEqual(t, "is installed", c.IsInstalled(), true)
	skillPath := c.joinPath(".claude/skills/afk/SKILL.md")
	_, err := writeIfChanged(skillPath, readText(t, skillPath)+"Outdated.\n")
	requireNoError(t, err)

	result, err := c.Install()
	requireNoError(t, err)
	assertEqual(t, "Install()", result, InstallResult{ChangedFiles: []string{skillFile}})
	assertEqual(t, "skill", readText(t, skillPath), skillContent)
	assertEqual(t, "new skill has the marker", strings.Contains(skillContent, skillMarker), true)
	newSettings, err := mergeSettings("")
	requireNoError(t, err)
	assertEqual(t, "new settings", newSettings, readText(t, c.joinPath(".claude/settings.json")))
}

func TestFormat1MarkerKeywords(t *testing.T) {
	c := restoreFormat1Clone(t)
	path := c.joinPath(".claude/.autonomous-mode")
	for content, expected := range map[string]autonomousMode{readText(t, path): modeLoop, "": modeOn, "COMPLETE\n": modeComplete} {
		_, err := writeIfChanged(path, content)
		requireNoError(t, err)
		if got, err := c.readMode(); got != expected || err != nil {
			t.Errorf("mode of marker %q = %v, %v; expected %v", content, got, err, expected)
		}
	}
}

func TestFormat1GuardIsUpdatedByHook(t *testing.T) {
	c := restoreFormat1Clone(t)
	requireNoError(t, c.HandleHook("UserPromptSubmit", strings.NewReader("{}"), io.Discard, ""))
	assertEqual(t, "pre-push", readText(t, c.joinPath(".git/afk-guard/pre-push")), string(guardScript))
	includes, err := c.runGit("config", "--local", "--get-all", "include.path")
	requireNoError(t, err)
	assertEqual(t, "include.path", includes, "afk-guard/config")
}

func TestFormat1GuardAndMarkerAreRemovedOnDisable(t *testing.T) {
	c := restoreFormat1Clone(t)
	wasOn, err := c.DisableAutonomousMode()
	requireNoError(t, err)
	assertEqual(t, "was on", wasOn, true)
	remaining := slices.ContainsFunc([]string{c.joinPath(".git/afk-guard"), c.joinPath(".claude/.autonomous-mode")}, pathExists)
	assertEqual(t, "guard or marker exists", remaining, false)
	assertEqual(t, "config includes the guard", strings.Contains(readText(t, c.joinPath(".git/config")), "afk-guard"), false)
	s, err := c.readState()
	requireNoError(t, err)
	assertEqual(t, "flow status", s.Flow.Outcome.Status, statusStopped)
}
