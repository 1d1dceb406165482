package validation_test

import (
	"testing"

	"github.com/afk/afk/internal/harness"
)

const (
	newTestsFailOnBase = "fail without the change"
	newTestsPassOnBase = "pass without the change"
	restoredTestsPass  = "The base branch's versions **pass**"
)

func TestValidChangeYieldsReadyPull(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		project      fileMap
		script       string
		expectedText []string
	}{
		"Node: a new test file": {newNodeProject(), fileMap{"calc.js": jsAdd + jsTwice, "test/twice.test.js": jsTestHeader + jsTwiceTest}.buildWriteScript() + "npm test\n",
			[]string{"npm run test", newTestsFailOnBase}},
		"Node: extends a test file": {newNodeProject(), fileMap{"calc.js": jsAdd + jsTwice, "test/add.test.js": jsTestHeader + jsAddTest + jsTwiceTest}.buildWriteScript(),
			[]string{newTestsFailOnBase, restoredTestsPass}},
		"Node: a backtick in a regexp": {newNodeProject(), fileMap{"test/add.test.js": jsTestHeader + "test('quotes', () => {\n  assert.doesNotMatch('a', /`/);\n});\n" + jsAddTest}.buildWriteScript(),
			[]string{"(2 tests passed)"}},
		"Node: moves a test": {newNodeProject(), "mv test/add.test.js test/calc.test.js\n", []string{newTestsPassOnBase, restoredTestsPass}},
		"Node: adds a script": {newNodeProject(), fileMap{"package.json": buildPackageJSON("node --test", `, "start": "node calc.js"`)}.buildWriteScript(),
			[]string{"no test file"}},
		"Node: fixes a failing base": {newNodeProject().mergeWith(fileMap{"calc.js": jsBrokenAdd}), fileMap{"calc.js": jsAdd}.buildWriteScript(), []string{"✅ passed"}},

		"Python: a new test file": {newPythonProject(), fileMap{"calc.py": pyAdd + pyTwice, "test_twice.py": pyTestHeader + pyTwiceTest}.buildWriteScript() + "python3 -m unittest\n",
			[]string{"unittest", newTestsFailOnBase, "2 files changed"}},
		"Python: extends a test class": {newPythonProject(), fileMap{"calc.py": pyAdd + pyTwice, "test_calc.py": pyTestHeader + pyAddTest + "\n" + pyTwiceTest}.buildWriteScript(),
			[]string{newTestsFailOnBase, restoredTestsPass}},
		"Python: renames a test": {newPythonProject(), "sed -i s/test_add/test_sum/ test_calc.py\n", []string{restoredTestsPass}},

		"documentation only":      {newShellProject(), "echo 'It greets.' >README.md\n", []string{"no test file"}},
		"multiple commits":        {newShellProject(), harness.FixScript + "git add -A; git commit -qm One; echo Hello >NOTES; git add -A; git commit -qm Two\n", []string{newTestsFailOnBase, "3 files"}},
		"adds a make target":      {newShellProject(), harness.FixScript + "printf 'clean:\\n\\trm -f out\\n' >>Makefile\n", []string{newTestsFailOnBase, restoredTestsPass}},
		"checks that write a log": {newShellProject().mergeWith(fileMap{"last.log": "", "tests/log_test.sh": "date >last.log\n"}), harness.FixScript, []string{newTestsFailOnBase}},
	} {
		t.Run(name, func(t *testing.T) {
			h := newParallelHarness(t, c.project, harness.PlanScript+c.script+harness.DoneScript)

			h.Run().RequireStatus("pr")

			harness.AssertContains(t, getReadyPullBody(t, h), append(c.expectedText, "Fixes #1")...)
			harness.AssertContains(t, h.LastCommentBody(1), "**Remediation Cycles**: 0")
		})
	}
}
