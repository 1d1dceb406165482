package local_test

import (
	"testing"

	"github.com/afk/afk/internal/harness"
)

func TestInstallIsIdempotent(t *testing.T) {
	l := newLocalMachine(t)
	l.mustRunShell(`rm -r .claude; mkdir .claude; printf cache >.claude/.gitignore; echo '{"model": "opus"}' >~/shared.json; ln -s ~/shared.json .claude/settings.json`)
	harness.AssertContains(t, l.mustRunShell("afk local on; afk local off"), "afk local install")

	harness.AssertContains(t, l.mustRunShell("cd sub; afk local install"), "restart", ".claude/settings.json", "SKILL.md")

	harness.AssertContains(t, l.mustRunShell("cat ~/shared.json .claude/.gitignore"), `"model": "opus"`, "afk hook Stop", "cache\n/.autonomous-mode\n")
	harness.AssertContains(t, l.mustRunShell("git add -A; git commit -qm Again; afk local install"), "nothing changed")
	if status := l.mustRunShell("git status --short"); status != "" {
		t.Error(status)
	}
}

func TestInstallPreservesForeignAndInvalidFiles(t *testing.T) {
	l := newLocalMachine(t)
	l.mustRunShell(`echo 'My own skill' >.claude/skills/afk/SKILL.md; echo '{"disableAllHooks": true}' >.claude/settings.json`)
	harness.AssertContains(t, l.mustRunShell(`rm ../bin/afk; `+harness.BinaryPath+` local install; cat .claude/skills/afk/SKILL.md`),
		"was not written by afk", "disableAllHooks", "not on your PATH", "My own skill")

	l.assertShellFails(`printf '{\n// mine\n}' >.claude/settings.json; `+harness.BinaryPath+` local install`, "settings.json: line 2", "Nothing was changed")
	if got := l.mustRunShell("cat .claude/settings.json"); got != "{\n// mine\n}" {
		t.Errorf("settings.json = %q; expected it unmodified", got)
	}
}
