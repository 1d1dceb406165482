package validation

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/afk/afk/bot/console"
	"github.com/afk/afk/bot/ecosystem"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/validation/tamper"
	"github.com/afk/afk/bot/validation/testreport"
	"github.com/afk/afk/bot/workspace"
	"github.com/afk/afk/internal/samplerepo"
)

func (r checkRun) withTimeout() checkRun {
	r.result.TimedOut, r.timeout = true, time.Minute
	return r
}

func (r checkRun) asCIStep() checkRun {
	r.check.IsDeferrable = true
	return r
}

func (r checkRun) asLinter(output string) checkRun {
	r.check.Kind, r.fullOutput = ecosystem.KindStatic, []byte(output)
	return r.asCIStep()
}

func (r checkRun) withBlockedHost(host string) checkRun {
	r.result.BlockedHosts = []task.BlockedHost{{Host: host}}
	return r
}

func formatResult(result task.CheckResult, isDeferred bool) string {
	formatted := string(result.Status)
	if isDeferred {
		formatted = "deferred"
	}
	for i, names := range [][]string{result.FailedTests, result.FlakyTests, result.TestsFailingOnBase} {
		if len(names) > 0 {
			formatted += fmt.Sprint(" ", []string{"failed", "flaky", "base"}[i], names)
		}
	}
	return formatted
}

func TestClassifyCheck(t *testing.T) {
	const tableTest = "func TestTable(t *testing.T) {\n\trun(\"offline\", 1)\n}\n"
	base := samplerepo.NewGoRepo().WithEdits(fileMap{"db/db.go": "", "db/db_test.go": tableTest, "io/io.go": ""})
	editsAddTest := fileMap{goTestFile: strings.Replace(base[goTestFile], "!= 3", "!= 4", 1)}
	appendsTest := fileMap{goTestFile: base[goTestFile] + samplerepo.GoTestMul + "// Like TestAdd.\n"}
	passes, addFails := newRun(0, "pass TestAdd", "pass TestSub"), newRun(1, "fail TestAdd", "pass TestSub")
	dbBroken := newRun(1, "pass TestAdd", "broken calc/db")
	for name, c := range map[string]struct {
		onBase, run checkRun
		rerun       *checkRun
		edits       fileMap
		taskText    string
		expected    string
	}{
		"passes":                    {onBase: passes, run: passes, expected: "passed"},
		"fixes the base":            {onBase: addFails, run: passes, expected: "passed"},
		"a test regresses":          {onBase: passes, run: addFails, rerun: &addFails, expected: "failed failed[TestAdd]"},
		"a test fails with exit 0":  {onBase: passes, run: newRun(0, "fail TestAdd"), expected: "failed failed[TestAdd]"},
		"a new test fails":          {onBase: passes, run: newRun(1, "fail TestMul"), rerun: new(newRun(0, "pass TestMul")), expected: "failed failed[TestMul]"},
		"an enabled test fails":     {onBase: newRun(0, "skip TestAdd"), run: addFails, expected: "failed failed[TestAdd]"},
		"exit 0 without an end":     {onBase: newRun(0, "pass TestAdd", "broken mocha"), run: newRun(0, "pass TestAdd", "broken mocha"), expected: "passed"},
		"fails outside its tests":   {onBase: passes, run: newRun(1, "pass TestAdd"), expected: "failed"},
		"no longer builds":          {onBase: addFails, run: newRun(1, "broken calc"), expected: "failed"},
		"a CI step cannot opt out":  {onBase: newRun(0), run: newRun(exitNotFound).asCIStep(), expected: "failed"},
		"hangs with the change":     {onBase: passes, run: newRun(124).withTimeout().asCIStep(), expected: "failed"},
		"hangs on both":             {onBase: newRun(124, "fail TestAdd").withTimeout(), run: newRun(124, "fail TestSub").withTimeout(), expected: "timed out"},
		"fails on both, no report":  {onBase: newRun(1), run: newRun(1), expected: string(task.CheckFailsOnBase)},
		"a missing tool":            {onBase: newRun(exitNotFound), run: newRun(exitNotFound), expected: string(task.CheckToolMissing)},
		"a CI step's missing tool":  {onBase: newRun(exitNotFound), run: newRun(exitNotFound).asCIStep(), expected: "deferred"},
		"a newly blocked host":      {onBase: passes, run: newRun(1).withBlockedHost("a.test"), expected: string(task.CheckHostBlocked)},
		"a host blocked on both":    {onBase: passes.withBlockedHost("a.test"), run: newRun(1).withBlockedHost("a.test"), expected: "failed"},
		"flaky without a report":    {onBase: newRun(0), run: newRun(1), rerun: new(newRun(0)), expected: "flaky"},
		"an untouched flaky test":   {onBase: passes, run: addFails, rerun: &passes, edits: appendsTest, expected: "passed flaky[TestAdd]"},
		"a flaky test that panics":  {onBase: passes, run: newRun(1, "fail TestAdd", "broken calc"), rerun: &passes, expected: "passed flaky[TestAdd]"},
		"an edited flaky test":      {onBase: passes, run: addFails, rerun: &passes, edits: editsAddTest, expected: "failed failed[TestAdd]"},
		"a test fails on both":      {onBase: addFails, run: addFails, edits: appendsTest, taskText: "Put it in calc_test.go, like TestAdd_Negative.", expected: "passed base[TestAdd]"},
		"an edited one does":        {onBase: addFails, run: addFails, edits: editsAddTest, expected: "failed failed[TestAdd]"},
		"the task names it":         {onBase: addFails, run: addFails, taskText: "Fix `TestAdd`.", expected: "failed failed[TestAdd]"},
		"the task names its file":   {onBase: addFails, run: addFails, taskText: "calc_test.go fails", expected: "failed failed[TestAdd]"},
		"its title is a plain word": {onBase: newRun(1, "fail adds"), run: newRun(1, "fail adds"), taskText: "It adds wrongly.", expected: "passed base[adds]"},
		"a generated title":         {onBase: newRun(1, "fail case-7"), run: newRun(1, "fail case-7"), edits: appendsTest, expected: "passed base[case-7]"},
		"its file is rewritten":     {onBase: newRun(1, "fail case-7"), run: newRun(1, "fail case-7"), edits: editsAddTest, expected: "failed failed[case-7]"},
		"a row joins a failing table": {
			onBase: newRun(1, "fail TestTable db/db_test.go", "fail TestTable/offline db/db_test.go"),
			run:    newRun(1, "fail TestTable db/db_test.go", "fail TestTable/offline db/db_test.go", "pass TestTable/new db/db_test.go"),
			edits:  fileMap{"db/db_test.go": strings.Replace(tableTest, "\n}", "\n\trun(\"new\", 2)\n}", 1)}, expected: "passed base[TestTable/offline]",
		},
		"an unrelated broken suite": {onBase: dbBroken, run: dbBroken, edits: fileMap{"io/io.go": "x"}, expected: "passed base[calc/db]"},
		"a changed broken suite":    {onBase: dbBroken, run: dbBroken.asCIStep(), edits: fileMap{"db/db.go": "x"}, expected: string(task.CheckFailsOnBase)},
		"a second broken suite":     {onBase: dbBroken, run: newRun(1, "pass TestAdd", "broken calc/db", "broken calc/io"), expected: "failed"},
		"a runner that stops early": {onBase: newRun(1, "pass TestAdd", "broken pytest"), run: newRun(1, "pass TestAdd", "broken pytest").asCIStep(), expected: string(task.CheckFailsOnBase)},
		"the same lint messages":    {onBase: newRun(1).asLinter("io/io.go:1: a"), run: newRun(1).asLinter("io/io.go:5: a\nxio/io.go:1: b"), edits: fileMap{"io/io.go": "x"}, expected: "deferred"},
		"a further lint message":    {onBase: newRun(1).asLinter("db/db.go:1: a"), run: newRun(1).asLinter("/work/io/io.go\n  1:1 b"), edits: fileMap{"io/io.go": "x"}, expected: "failed"},
	} {
		t.Run(name, func(t *testing.T) {
			actual := formatResult(comparison{newDiff(base, c.edits), c.taskText}.classifyCheck(c.run, c.rerun, c.onBase))
			if actual != c.expected {
				t.Errorf("classifyCheck = %s; expected %s", actual, c.expected)
			}
		})
	}
}

func TestClassifyCheckBoundsTestLists(t *testing.T) {
	var results []string
	for i := range 2 * maxListedTests {
		results = append(results, fmt.Sprintf("fail Test%d%s", i, strings.Repeat("x", maxNameBytes)))
	}
	run := newRun(1, results...)
	result, _ := comparison{diff: newDiff(nil, nil)}.classifyCheck(run, nil, run)
	if names := result.TestsFailingOnBase; len(names) != maxListedTests || len(names[0]) > maxNameBytes {
		t.Errorf("TestsFailingOnBase = %q; expected %d truncated names", names, maxListedTests)
	}
}

func TestMergeRunsRequiresTwoFailures(t *testing.T) {
	for name, c := range map[string]struct {
		first, rerun   checkRun
		expectedFailed []string
	}{
		"the rerun passes":            {newRun(1, "fail A"), newRun(0, "pass A"), nil},
		"each run fails another test": {newRun(1, "fail A", "fail B", "pass C"), newRun(1, "fail A", "pass B", "fail C"), []string{"A"}},
		"the first run stops early":   {newRun(1, "pass A", "fail B"), newRun(1, "fail A", "pass B", "fail C"), []string{"C"}},
	} {
		var failed []string
		for _, test := range listTests(mergeRuns(c.first, c.rerun), testreport.Failed) {
			failed = append(failed, test.Name)
		}
		if !slices.Equal(failed, c.expectedFailed) {
			t.Errorf("%s: failed tests = %q; expected %q", name, failed, c.expectedFailed)
		}
	}
}

func TestMergeRunsNeedsProxyOnlyIfItHelped(t *testing.T) {
	for result, expected := range map[string]bool{"pass B": true, "fail B": false} {
		rerun := newRun(1, "fail A", result)
		rerun.result.UsedProxy = true
		if actual := mergeRuns(newRun(1, "fail A", "fail B"), rerun).result.UsedProxy; actual != expected {
			t.Errorf("with %s, UsedProxy = %v; expected %v", result, actual, expected)
		}
	}
}

func TestSelectTimeout(t *testing.T) {
	measure := func(run checkRun, duration time.Duration) *baseline {
		run.result.Duration = duration
		return &baseline{run: newSuiteRun(run)}
	}
	for name, c := range map[string]struct {
		base               *baseline
		override, expected time.Duration
	}{
		"on the base":           {nil, 0, 10 * time.Minute},
		"derived":               {measure(newRun(0), 20*time.Second), 0, 2 * time.Minute},
		"overridden":            {measure(newRun(0), time.Hour), time.Second, time.Second},
		"the base failed early": {measure(newRun(1, "fail A"), time.Second), 0, 10 * time.Minute},
		"the base failed late":  {measure(newRun(1, "fail A"), 5*time.Minute), 0, 16 * time.Minute},
		"the base timed out":    {measure(newRun(124).withTimeout(), 10*time.Minute), 0, 10 * time.Minute},
	} {
		v := Validator{Config: Config{CheckTimeout: c.override, IterationTimeout: time.Hour}}
		if actual := v.selectTimeout(ecosystem.Check{Name: "test"}, c.base); actual != c.expected {
			t.Errorf("%s: selectTimeout = %s; expected %s", name, actual, c.expected)
		}
	}
}

func TestSelectRerunChecksIncludesEarlierStepsOfJob(t *testing.T) {
	var run suiteRun
	for _, check := range []ecosystem.Check{
		{Name: "other", Job: "a"}, {Name: "build", Job: "b", Kind: ecosystem.KindBuild}, {Name: "lint", Job: "b", Kind: ecosystem.KindStatic}, {Name: "test", Job: "b"}, {Name: "later", Job: "b"},
	} {
		run.checks = append(run.checks, checkRun{check: check})
	}
	checks := selectRerunChecks(run, func(r checkRun) bool { return r.check.Name == "test" })
	if len(checks) != 2 || checks[0].Name != "build" || checks[1].Name != "test" {
		t.Errorf("selectRerunChecks = %v; expected build and test", checks)
	}
}

func TestFindRestoredFailure(t *testing.T) {
	passed, regressed := task.CheckResult{Status: task.CheckPassed}, task.CheckResult{Status: task.CheckRegressed}
	tolerated := task.CheckResult{Status: task.CheckPassed, TestsFailingOnBase: []string{"A"}}
	for name, c := range map[string]struct {
		restored, observed task.CheckResult
		expected           bool
	}{
		"passes":                               {passed, passed, false},
		"fails":                                {regressed, passed, true},
		"is flaky":                             {task.CheckResult{Status: task.CheckFlaky}, passed, false},
		"fails with the change too":            {regressed, task.CheckResult{Status: task.CheckFailsOnBase}, false},
		"a test fails in every version":        {tolerated, tolerated, false},
		"a failing test was rewritten to pass": {tolerated, passed, true},
	} {
		if _, actual := findRestoredFailure(c.restored, []task.CheckResult{c.observed}); actual != c.expected {
			t.Errorf("%s: hasFailed = %v; expected %v", name, actual, c.expected)
		}
	}
}

func TestListChangedExpectationsFallsBackToFiles(t *testing.T) {
	edited := []tamper.RestoredFile{{Path: goTestFile}}
	reported := task.CheckResult{FailedTests: []string{"B", "A"}}
	if actual := listChangedExpectations([]task.CheckResult{reported, reported}, edited); !slices.Equal(actual, []string{"A", "B"}) {
		t.Errorf("with reports = %q; expected A and B", actual)
	}
	if actual := listChangedExpectations([]task.CheckResult{{}}, edited); !slices.Equal(actual, []string{goTestFile}) {
		t.Errorf("without a report = %q; expected %s", actual, goTestFile)
	}
}

func TestFinalizeResultRedactsAndBounds(t *testing.T) {
	const secret = "registry-password-0123456789"
	v := Validator{Workspace: &workspace.Manager{Console: console.New(&strings.Builder{}, console.Style{})}}
	v.Workspace.Console.AddSecrets(secret)
	step := task.DeferredStep{Name: strings.Repeat("x", maxNameBytes-20) + secret, Reason: secret}

	result := v.finalizeResult(task.ValidationResult{DeferredSteps: slices.Repeat([]task.DeferredStep{step}, 250), ChangedExpectations: []string{secret}}, interruptedError{checkName: secret})

	if formatted := fmt.Sprint(result); strings.Contains(formatted, secret[:10]) || len(formatted) > 50_000 || !strings.Contains(formatted, "50 more steps") || !strings.Contains(formatted, "did not finish") {
		t.Errorf("expected a redacted, truncated result; got %d bytes: %.1000s", len(formatted), formatted)
	}
}
