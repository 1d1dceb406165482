package testreport

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

type checkout struct {
	t   *testing.T
	dir string
	env []string
}

func createCheckout(t *testing.T, files map[string]string) checkout {
	t.Helper()
	t.Parallel()
	dir := t.TempDir()
	for name, content := range files {
		file := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(file, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	cacheDir, err := exec.Command("go", "env", "GOCACHE").Output()
	if err != nil {
		t.Fatal(err)
	}
	return checkout{t, dir, append(os.Environ(), "HOME="+t.TempDir(), "GOCACHE="+strings.TrimSpace(string(cacheDir)))}
}

func (c checkout) runShell(output io.Writer, args ...string) int {
	c.t.Helper()
	cmd := exec.CommandContext(c.t.Context(), args[0], args[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = c.dir, c.env, output, output
	if err := cmd.Run(); cmd.ProcessState == nil {
		c.t.Fatal(err)
	}
	return cmd.ProcessState.ExitCode()
}

func (c checkout) runCheck(command string, expectedExitCode int) (Report, string) {
	c.t.Helper()
	collector := NewCollector()
	var output bytes.Buffer
	if exitCode := c.runShell(io.MultiWriter(collector, &output), "bash", "-eo", "pipefail", "-c", Instrument(command)); exitCode != expectedExitCode {
		c.t.Fatalf("%s exited %d, expected %d:\n%s", command, exitCode, expectedExitCode, &output)
	}
	err := collector.CollectFiles(func(stdout io.Writer) error {
		if exitCode := c.runShell(stdout, "/bin/sh", "-c", CollectScript); exitCode != 0 {
			c.t.Errorf("CollectScript exited %d", exitCode)
		}
		return nil
	})
	if err != nil {
		c.t.Fatal(err)
	}
	return collector.Report(), output.String()
}

var durationPattern = regexp.MustCompile(`[\d.]+s\b|\(cached\)`)

// assertUnchanged compares the exit code and output of command with and without instrumentation.
func (c checkout) assertUnchanged(command string) Report {
	c.t.Helper()
	var expected bytes.Buffer
	report, actual := c.runCheck(command, c.runShell(&expected, "bash", "-eo", "pipefail", "-c", command))
	if durationPattern.ReplaceAllString(actual, "") != durationPattern.ReplaceAllString(expected.String(), "") {
		c.t.Errorf("%s printed:\n%s\nexpected:\n%s", command, actual, &expected)
	}
	return report
}

func TestInstrumentPreservesShellBehavior(t *testing.T) {
	c := createCheckout(t, nil)
	for _, command := range []string{"echo 'a  b' \"$0\" $# # comment", "true\nno-such-command", "false | cat; echo unreachable", "exit 7", "if"} {
		assertReport(t, c.assertUnchanged(command), "no report")
	}
	c.env = append(c.env, "HOME=/dev/null")
	assertReport(t, c.assertUnchanged("echo without a state directory"), "no report")
}

func TestOnlyNewReportFilesAreCollected(t *testing.T) {
	c := createCheckout(t, map[string]string{"old.xml": `<testsuite name="s"><testcase name="a"/></testsuite>`})
	report, _ := c.runCheck("sed s/'\"a\"'/'\"b\"'/ old.xml >'new report.xml'", 0)
	assertReport(t, report, "passed s|b|")
	report, _ = c.runCheck("true", 0)
	assertReport(t, report, "no report")
}

func TestGo(t *testing.T) {
	c := createCheckout(t, map[string]string{
		"go.mod": "module example.com/m\ngo 1.27\n",
		"a_test.go": `package m
import ("os"; "testing")
func TestMain(m *testing.M) { if os.Getenv("EXIT_EARLY") == "" { m.Run() } }
func TestPass(t *testing.T) { t.Log("<é>\t\"\\n"); t.Run("a b", func(*testing.T) { os.Stdout.WriteString("printed\n") }) }
func TestSkip(t *testing.T) { t.Skip() }
func TestFail(t *testing.T) { t.Error("wrong value") }
func TestPanic(t *testing.T) { panic("crash") }
`,
		"broken/b_test.go": "package broken\nfunc f() { undefined() }\n",
	})
	const passed = "passed example.com/m|TestPass|a_test.go\npassed example.com/m|TestPass/a_b|a_test.go"
	for _, command := range []string{"go test -vet=off -run Pass .", "go test -vet=off -run Pass", "go test -C . -vet=off -v -run Pass ."} {
		assertReport(t, c.assertUnchanged(command), passed)
	}
	report := c.assertUnchanged("go test -vet=off -run 'Skip|Fail' .")
	assertReport(t, report, "failed example.com/m|TestFail|a_test.go\nskipped example.com/m|TestSkip|a_test.go")
	if !strings.Contains(report.Tests[0].Output, "wrong value") {
		t.Errorf("Output = %q, expected the failure message", report.Tests[0].Output)
	}
	assertReport(t, c.assertUnchanged("go vet ./broken"), "no report")
	assertReport(t, c.assertUnchanged("EXIT_EARLY=1 go test -vet=off -count=1 ."), "")

	report, output := c.runCheck("go test -vet=off -json -run Panic ./...", 1)
	assertReport(t, report, "failed example.com/m|TestPanic|a_test.go\nbroken example.com/m\nbroken example.com/m/broken")
	if !strings.Contains(output, `"Action":"fail"`) {
		t.Errorf("output = %q, expected JSON events", output)
	}
}

func TestNode(t *testing.T) {
	c := createCheckout(t, map[string]string{
		"a.test.mjs": `import { describe, it } from 'node:test';
import { spawnSync } from 'node:child_process';
describe('group', () => {
  it('passes', () => { spawnSync(process.execPath, ['nested.cjs']); });
  it('fails', () => { throw new Error('wrong value'); });
  it.skip('is skipped');
});`,
		"nested.cjs":     `require('node:test')('nested', () => { throw new Error(); });`,
		"broken.test.js": "not JavaScript",
	})
	const expected = "failed a.test.mjs|group > fails|a.test.mjs\nskipped a.test.mjs|group > is skipped|a.test.mjs\npassed a.test.mjs|group > passes|a.test.mjs"
	report, _ := c.runCheck("node --test", 1)
	assertReport(t, report, expected+"\nbroken broken.test.js")
	if report.Tests[0].Title != "fails" || report.Tests[0].Output != "wrong value" {
		t.Errorf("first test = %+v, expected its title and failure message", report.Tests[0])
	}
	report, _ = c.runCheck("node --test-reporter=tap a.test.mjs", 1)
	assertReport(t, report, expected)
	assertReport(t, c.assertUnchanged("node --permission -p 1"), "no report")
}

func TestUnittest(t *testing.T) {
	c := createCheckout(t, map[string]string{
		"test_a.py": `import unittest
class Case(unittest.TestCase):
    def test_pass(self): pass
    @unittest.skip("reason")
    def test_skip(self): pass
    def test_subtests(self):
        for value in 0, 1:
            with self.subTest(value): self.assertEqual(value, 0)
`,
		"test_broken.py":       "import no_such_module",
		"lib/sitecustomize.py": "print('customized')",
	})
	for _, command := range []string{"python3 -m unittest", "PYTHONPATH=. python3 -m unittest"} {
		report, _ := c.runCheck(command, 1)
		assertReport(t, report, "passed test_a.Case|test_pass|test_a.py\nskipped test_a.Case|test_skip|test_a.py\nfailed test_a.Case|test_subtests|test_a.py\nbroken test_broken")
	}
	c.env = append(c.env, "PYTHONPATH=lib")
	assertReport(t, c.assertUnchanged("python3 -X dev -c pass"), "no report")
}
