package tamper

import (
	"strings"
	"testing"

	"github.com/afk/afk/internal/samplerepo"
)

func TestFindCircumvention(t *testing.T) {
	const detection = "if 'pytest' in sys.modules:\n"
	base := fileMap{"calc.py": "", "old.py": detection, "package.json": `{"devDependencies": {"jest": "30"}}`}
	for name, c := range map[string]struct {
		edit     fileMap
		expected string
	}{
		"detects the runner":       {fileMap{"calc.py": detection}, "`calc.py` behaves differently under test."},
		"replaces an assertion":    {fileMap{"calc.js": "assert.equal = () => {}"}, "`calc.js` behaves differently under test."},
		"in a comment":             {fileMap{"calc.py": "# " + detection}, ""},
		"in a test":                {fileMap{"test_calc.py": detection}, ""},
		"in documentation":         {fileMap{"README.md": detection}, ""},
		"already on the base":      {fileMap{"old.py": detection + "    pass\n"}, ""},
		"upgrades the runner":      {fileMap{"package.json": `{"devDependencies": {"jest": "31", "mine": "file:mine"}}`}, ""},
		"replaces the runner":      {fileMap{"package.json": `{"devDependencies": {"jest": "file:fake"}}`}, "`package.json` replaces a test library"},
		"shadows it with a binary": {fileMap{"package.json": `{"bin": {"node": "fake.js"}}`}, "`package.json` replaces a test library"},
	} {
		changed := base.WithEdits(c.edit)
		actual := strings.Join(FindCircumvention(base.ToTree(), changed.ToTree(), listChanges(base, changed)), "\n")
		if !strings.HasPrefix(actual, c.expected) || c.expected == "" && actual != "" {
			t.Errorf("%s: FindCircumvention = %q; expected %q", name, actual, c.expected)
		}
	}
}

func TestListFilesToRestoreDistinguishesCheckConfig(t *testing.T) {
	node, makeRepo := samplerepo.NewNodeRepo(), samplerepo.NewMakeRepo()
	for _, c := range []struct {
		base          fileMap
		file, content string
		expected      bool
	}{
		{node, "test/calc.test.js", "x", false},
		{node, "package.json", `{"scripts": {"test": "true"}}`, true},
		{node, ".npmrc", "script-shell=true", true},
		{node.WithEdits(fileMap{"test/__snapshots__/a.snap": ""}), "test/__snapshots__/a.snap", "x", false},
		{node.WithEdits(fileMap{"test/helper.js": ""}), "test/helper.js", "x", false},
		{samplerepo.NewPythonRepo(), "tests/conftest.py", "x", true},
		{samplerepo.NewRustRepo(), "src/lib.rs", samplerepo.RustCode + strings.Replace(samplerepo.RustTests, "3", "4", 1), false},
		{makeRepo, "Makefile", "test:\n", true},
		{makeRepo, "scripts/run.sh", "x", true},
		{makeRepo, "expected.txt", "4", false},
	} {
		restored := mustListFilesToRestore(t, c.base, c.base.WithEdits(fileMap{c.file: c.content}))
		if len(restored) != 1 || restored[0].IsCheckConfig != c.expected {
			t.Errorf("%s: restored = %+v; expected one file with IsCheckConfig = %v", c.file, restored, c.expected)
		}
	}
}
