package local

import (
	"os"
	"strings"
	"testing"
)

func TestOpenReportsFailureCause(t *testing.T) {
	dir := t.TempDir()
	assertOpenFails := func(expected string, environ ...string) {
		t.Helper()
		if _, err := Open(dir, append(environ, "GIT_CONFIG_NOSYSTEM=1")); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("Open() error = %v; expected %q", err, expected)
		}
	}
	assertOpenFails("not a git repository")
	if _, err := (Clone{Root: dir}).runGit("init"); err != nil {
		t.Fatal(err)
	}
	assertOpenFails("does not trust", "GIT_TEST_ASSUME_DIFFERENT_OWNER=1")
	t.Setenv("PATH", dir)
	assertOpenFails("git is not on PATH")
}

func TestReadModeRejectsOversizedMarker(t *testing.T) {
	c := Clone{Root: t.TempDir()}
	if _, err := writeIfChanged(c.joinPath(MarkerFile), ""); err != nil || os.Truncate(c.joinPath(MarkerFile), 64<<20) != nil {
		t.Fatal("creating the marker:", err)
	}
	if mode, err := c.readMode(); mode != modeOff || err == nil || !strings.Contains(err.Error(), "afk local off") {
		t.Errorf("readMode() = %d, %v; expected modeOff and an error that suggests `afk local off`", mode, err)
	}
}
