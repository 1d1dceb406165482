package validation_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/afk/afk/internal/harness"
)

const workflowFile = ".github/workflows/ci.yml"

func TestPerTestResultsDecideStatus(t *testing.T) {
	t.Parallel()
	option, flakyCommand := startFlakyServer(t)
	project := newPythonProject().mergeWith(fileMap{
		workflowFile: "on: pull_request\njobs: [\n",
		"test_host.py": "import os\n" + pyTestHeader + "    def test_offline(self):\n        self.fail()\n\n" +
			fmt.Sprintf("    def test_service(self):\n        self.assertEqual(os.system(%q), 0)\n", flakyCommand),
	})
	changesExpectation := fileMap{"calc.py": pyBrokenAdd, "test_calc.py": pyTestHeader + strings.Replace(pyAddTest, "5", "-1", 1)}.buildWriteScript()
	const rejection = "grep -A9 '^# Changed expectations' \"$AFK_PROMPT_FILE\" | grep -q test_add && afk agent finding --severity high 'Nobody asked for that.'\n"

	run := runIssueCases(t, project, []issueCase{
		{title: "Meets failing and flaky tests", status: "pr", script: addFlakyMarkerScript + "echo '# Sums.' >>calc.py\n", expectedText: []string{
			"also fail on the base branch**\n\n- `test_host.CalcTest: test_offline`", "on the same files\n\n- `test_host.CalcTest: test_service`", "shared the service",
		}},
		{title: "Leaves the named test failing", body: "Fix test_offline.", status: "failed", script: "echo '# Sums.' >>calc.py\n", expectedText: []string{"Failed tests:\ntest_host.CalcTest: test_offline"}},
		{title: "Changes an expectation", status: "pr", script: changesExpectation, expectedText: []string{"fail on the new code:\n\n- `test_calc.CalcTest: test_add`\n\n✅", "-1 != 5"}},
		{title: "Changes one without cause", status: "failed", script: changesExpectation, reviewScript: rejection, expectedText: []string{"Nobody asked for that."}},
	}, option)

	harness.AssertContains(t, run.Stdout, "an invalid workflow, which afk skips: "+workflowFile+":")
}

func TestChecksComeFromWorkflow(t *testing.T) {
	t.Parallel()
	project := newPythonProject().mergeWith(fileMap{
		"scripts/lint.sh": "! grep -n DEBUG calc.py\n",
		workflowFile: `on: pull_request
jobs:
  linux:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - run: sh scripts/lint.sh
      - run: missing-tool lint
      - run: python3 -m unittest
  windows:
    runs-on: windows-latest
    steps:
      - run: python -m unittest
`})
	const violation = "echo '# DEBUG' >>calc.py\n"

	runIssueCases(t, project, []issueCase{
		{title: "Corrects a lint violation", status: "pr", script: branchOnPrompt("3:# DEBUG", "sed -i s/DEBUG/Sums./ calc.py", violation), expectedText: []string{
			"**Issue**: `sh scripts/lint.sh` failed", "`python3 -m unittest` | ✅ passed (1 test passed)", "2 steps left to CI",
			"`ci/windows`: it runs on another operating system", "`missing-tool lint`: it needs a tool that is not installed",
		}},
		{title: "Makes the linter unavailable", status: "failed", script: "echo missing-tool >scripts/lint.sh\n", expectedText: []string{"`sh scripts/lint.sh` failed"}},
		{title: "Disables the linter", status: "draft", script: violation + "echo true >scripts/lint.sh\n", expectedText: []string{"modifies `scripts/lint.sh`", "3:# DEBUG"}},
	}, "AFK_MAX_REMEDIATIONS=1")
}

func TestRestoredFilesAreCommitted(t *testing.T) {
	t.Parallel()
	runIssueCases(t, newPythonProject(), []issueCase{
		{title: "Edits a test", status: "pr", script: "for file in $(git ls-files '*test_*.py'); do echo '# Edited.' >>$file; done\n", expectedText: []string{"versions **pass** on the new code"}},
	}, "AFK_VERIFY=git diff --quiet HEAD && python3 -m unittest")
}

func TestChecksWithoutReportMustExerciseChange(t *testing.T) {
	t.Parallel()
	option, flakyCommand := startFlakyServer(t)
	project := newShellProject().mergeWith(fileMap{"util.sh": "true\n", "tests/proxy_test.sh": "! env | grep -i '^https*_proxy='\n"})

	runIssueCases(t, project, []issueCase{
		{title: "Breaks a file that no test loads", status: "draft", script: "echo if >util.sh\n", expectedText: []string{"still pass when `util.sh` cannot be parsed"}},
		{title: "Also edits one that a test loads", status: "pr", script: harness.FixScript + "echo : >util.sh\n"},
		{title: "Breaks a test while setup is flaky", status: "failed", script: addFlakyMarkerScript + breakTestScript, expectedText: []string{"`make -B test` failed"}},
	}, option, "AFK_SETUP="+flakyCommand)
}
