package testreport

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func assertReport(t *testing.T, report Report, expected string) {
	t.Helper()
	var lines []string
	if !report.HasReport {
		lines = append(lines, "no report")
	}
	for _, test := range report.Tests {
		lines = append(lines, fmt.Sprintf("%s %s|%s|%s", test.Status, test.Suite, test.Name, test.File))
	}
	for _, suite := range report.BrokenSuites {
		lines = append(lines, "broken "+suite)
	}
	if report.IsTruncated {
		lines = append(lines, "truncated")
	}
	if diff := cmp.Diff(expected, strings.Join(lines, "\n")); diff != "" {
		t.Errorf("report differs (-expected +actual):\n%s", diff)
	}
}

// buildReport parses a command's output and one report file, in a checkout at /work/repo.
func buildReport(t *testing.T, output, fileName, content string) Report {
	t.Helper()
	collector := NewCollector()
	for chunk := range slices.Chunk([]byte(output), 7) {
		_, _ = collector.Write(chunk)
	}
	err := collector.CollectFiles(func(stdout io.Writer) error {
		archive := tar.NewWriter(stdout)
		for _, file := range [][2]string{{"checkout.root", "/work/repo\n"}, {fileName, content}} {
			if file[1] == "" && fileName == "" {
				continue
			}
			if err := archive.WriteHeader(&tar.Header{Name: file[0], Size: int64(len(file[1]))}); err != nil {
				return err
			}
			if _, err := io.WriteString(archive, file[1]); err != nil {
				return err
			}
		}
		return archive.Close()
	})
	if err != nil {
		t.Fatal(err)
	}
	return collector.Report()
}

var samples = []struct{ name, output, fileName, content, expected string }{
	{name: "ordinary output", output: "ok  \texample.com/m\t0.1s\nok 200 requests\ntest a ... ok\n", expected: "no report"},
	{
		name: "cargo",
		output: "\x1b[1m     Running\x1b[0m unittests src/lib.rs (target/debug/deps/demo-0123456789abcdef)\r\n\nrunning 4 tests\n" +
			"test t::a ... printed\nok\ntest t::b ... FAILED\ntest t::c ... ignored, slow\ntest t::d - should panic ... ok\ntest result: FAILED.\n" +
			"     Running tests/i.rs (target/debug/deps/i-0123456789abcdef)\nrunning 1 test\n" +
			"   Doc-tests demo\nrunning 1 test\ntest src/lib.rs - f (line 1) ... ok\ntest result: ok.",
		expected: "passed Doc-tests demo|src/lib.rs - f|\npassed demo src/lib.rs|t::a|\nfailed demo src/lib.rs|t::b|\n" +
			"skipped demo src/lib.rs|t::c|\npassed demo src/lib.rs|t::d|\nbroken i tests/i.rs",
	},
	{
		name: "cargo --verbose",
		output: "     Running `rustc --extern a=/w/target/debug/deps/liba-0123456789abcdef.rlib`\n" +
			"     Running `/w/target/debug/deps/demo-0123456789abcdef --nocapture`\nrunning 1 test\ntest t::a ... ok\ntest result: ok.",
		expected: "passed demo|t::a|",
	},
	{name: "failure count of an unknown runner", output: "Tests failed: 2\nTests passed: 9\n", expected: "failed |the count of failed tests in the output|"},
	{name: "zero failure count", output: "Tests failed: 0\n", expected: "no report"},
	{name: "cargo compile error", output: "error: could not compile `demo` (lib test) due to 1 previous error", expected: "no report\nbroken demo"},
	{
		name:     "nextest",
		output:   "        PASS [   0.003s] (1/2) demo t::a\n     SIGABRT [   0.104s] (2/2) demo::i b\n",
		expected: "passed demo|t::a|\nfailed demo::i|b|",
	},
	{
		name: "CTest",
		output: "1/4 Test #1: a ....   Passed    0.00 sec\n2/4 Test #2: b ....***Not Run   0.00 sec\n" +
			"3/4 Test #3: c ....***Not Run (Disabled)   0.00 sec\n4/4 Test #4: d e ..***Exception: SegFault  0.01 sec\n",
		expected: "passed |a|\nfailed |b|\nskipped |c|\nfailed |d e|",
	},
	{
		name:     "prove",
		output:   "t/a.t .. ok\nt/b.t .. \nt/c.t .. skipped: reason\nt/b.t (Wstat: 256 (exited 1) Tests: 1 Failed: 1)\nt/a.t (Wstat: 0 Tests: 1 Failed: 0)\n",
		expected: "passed |t/a.t|\nfailed |t/b.t|\nskipped |t/c.t|",
	},
	{
		name:     "tape",
		output:   "TAP version 13\n# one\nok 1 equal\n# two\nnot ok 2 equal\n  ---\n    ok 3 in YAML\n  ...\nok 3 equal\n\n1..3\n# tests 3\n",
		expected: "passed one|equal|\nfailed two|equal|",
	},
	{
		name:     "TAP subtests and directives",
		output:   "TAP version 14\n# Subtest: a\n    ok 1 - b # SKIP reason\n    not ok 2 - c # TODO\n    1..2\nok 1 - a # time=3ms\n1..1\n",
		expected: "passed |a|\nskipped a|b|\nskipped a|c|",
	},
	{name: "TAP that ends early", output: "1..2\nok 1 a in 12ms\n", expected: "passed |a|\nbroken TAP"},
	{
		name: "Surefire", fileName: "TEST-A.xml",
		content: `<?xml version="1.0" encoding="ISO-8859-1"?><testsuite name="A"><testcase name="a` + "\xe9" + `"><flakyFailure/></testcase>` +
			`<testcase classname="B" name="b"><failure>x</failure></testcase><testcase name="c"><skipped/></testcase><testcase classname="C" name=""><error/></testcase></testsuite>`,
		expected: "passed A|aé|\nskipped A|c|\nfailed B|b|\nbroken C",
	},
	{name: "JUnit with a BOM and no tests", fileName: "junit.xml", content: "\ufeff<testsuites/>"},
	{name: "truncated JUnit", fileName: "junit.xml", content: `<testsuite name="A"><testcase name="a">`, expected: "broken A"},
	{name: "deep JUnit", fileName: "junit.xml", content: "<testsuite>" + strings.Repeat("<a>", 99) + strings.Repeat("</a>", 99) + "</testsuite>", expected: "broken JUnit"},
	{name: "other XML", fileName: "pom.xml", content: `<project><testcase name="a"/></project>`, expected: "no report"},
	{
		name: "JUnit that repeats other results", output: "1/1 Test #1: a ....   Passed    0.00 sec\n",
		fileName: "junit.xml", content: `<testsuite><testcase classname="a" name="a"/></testsuite>`, expected: "passed |a|",
	},
	{name: "TRX of a crashed host", fileName: "a.trx", content: `<TestRun><ResultSummary outcome="Failed"/></TestRun>`, expected: "broken dotnet test"},
	{name: "PHPUnit that crashed", fileName: "a.phpunit", expected: "broken phpunit"},
	{
		name: "TRX", fileName: "a.trx",
		content: `<TestRun><Results><UnitTestResult testId="1" testName="A" outcome="Passed"/><UnitTestResult testId="2" testName="B" outcome="Timeout"/></Results>` +
			`<TestDefinitions><UnitTest id="1"><TestMethod className="N.C"/></UnitTest><UnitTest id="2"><TestMethod className="N.D"/></UnitTest></TestDefinitions></TestRun>`,
		expected: "passed N.C|A|\nfailed N.D|B|",
	},
	{
		name: "unstable names in a run without an end", fileName: "a.jsonl",
		content: `{"event":"start","suite":"pytest"}` + "\n" +
			`{"event":"pass","suite":"/work/repo/a.py","file":"/work/repo/a.py","name":"a[/tmp/x8k2/f-0x7f0123456789-0xff]"}` + "\n" +
			`{"event":"pass","suite":"s","file":"/work/repo/../secret","name":"b"}`,
		expected: "passed a.py|a[/tmp/*/f-0x*-0xff]|a.py\npassed s|b|\nbroken pytest",
	},
	{
		name: "Go test that never ends", fileName: "a.gotest",
		content:  `{"Action":"start","Package":"p"}` + "\n" + `{"Action":"run","Package":"p","Test":"TestA"}`,
		expected: "failed p|TestA|\nbroken p",
	},
}

func TestFormats(t *testing.T) {
	for _, sample := range samples {
		t.Run(sample.name, func(t *testing.T) {
			assertReport(t, buildReport(t, sample.output, sample.fileName, sample.content), sample.expected)
		})
	}
}

func TestRepeatedResultsMergeInAnyOrder(t *testing.T) {
	for _, lines := range [][]string{
		{"ok 1 a", "not ok 2 a", "ok 3 b # SKIP", "ok 4 b", "1..4"},
		{"1..4", "ok 1 b", "ok 2 b # SKIP", "not ok 3 a", "ok 4 a"},
	} {
		assertReport(t, buildReport(t, strings.Join(lines, "\n"), "", ""), "failed |a|\npassed |b|")
	}
}

func TestDeriveTitle(t *testing.T) {
	for name, expected := range map[string]string{
		"Case::test_a[x.y::z]": "test_a", "N.C.Adds(a: 1)": "Adds", `testA with data set #0`: "testA", "adds 1.5 (twice)": "adds 1.5 (twice)", "basic.t": "basic.t",
	} {
		if actual := deriveTitle(name); actual != expected {
			t.Errorf("deriveTitle(%q) = %q, expected %q", name, actual, expected)
		}
	}
}

func TestLargeReport(t *testing.T) {
	const testCount = 200_000
	var content strings.Builder
	for index := range testCount {
		fmt.Fprintf(&content, `<testcase name="test %d"/>`, index)
	}
	report := buildReport(t, "", "TEST-A.xml", "<testsuite>"+content.String()+"</testsuite>")
	if len(report.Tests) != testCount || report.IsTruncated {
		t.Errorf("%d tests, IsTruncated = %t; expected %d and false", len(report.Tests), report.IsTruncated, testCount)
	}
}

func TestResultsBeyondTheLimitAreDropped(t *testing.T) {
	collector := NewCollector()
	collector.tapResults.byteCount = maxResultBytes - 2
	_, _ = io.WriteString(collector, "1..2\nok 1 a\nok 2 b\n")
	assertReport(t, collector.Report(), "passed |a|\ntruncated")
}

func TestMalformedArchive(t *testing.T) {
	collector := NewCollector()
	expected := errors.New("script failed")
	err := collector.CollectFiles(func(stdout io.Writer) error {
		_, _ = io.WriteString(stdout, strings.Repeat("x", 1<<20))
		return expected
	})
	if !errors.Is(err, expected) {
		t.Errorf("error = %v, expected %v", err, expected)
	}
	assertReport(t, collector.Report(), "no report\ntruncated")
}

func FuzzCollector(f *testing.F) {
	for _, sample := range samples {
		f.Add(sample.output + sample.content)
	}
	f.Fuzz(func(t *testing.T, input string) {
		collector := NewCollector()
		_, _ = io.WriteString(collector, input)
		for _, name := range []string{"a.root", "a.goindex", "a.gotest", "a.jsonl", "a.trx", "TEST-a.xml"} {
			collector.parseFile(name, strings.NewReader(input))
		}
		report := collector.Report()
		for _, test := range report.Tests {
			if !report.HasReport || test.Status.String() == "" || len(test.Name) > maxNameBytes || len(test.Output) > maxOutputBytes ||
				strings.HasPrefix(test.File, "/") || strings.HasPrefix(test.File, "../") || strings.Contains(test.Name, "\n") {
				t.Errorf("invalid test %+v; HasReport = %t", test, report.HasReport)
			}
		}
	})
}
