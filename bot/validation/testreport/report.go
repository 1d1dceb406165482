// Package testreport gets per-test results from an arbitrary check command.
//
// Run the command as rewritten by [Instrument], with a [Collector] as its output. Then run
// [CollectScript] through [Collector.CollectFiles], and call [Collector.Report].
// The code under test can forge any report, so all input is untrusted.
package testreport

import (
	"cmp"
	"strings"

	"github.com/afk/afk/bot/text"
)

// Input beyond these limits is dropped. The first two set [Report.IsTruncated].
const (
	maxTestCount   = 500_000
	maxResultBytes = 128 << 20
	maxNameBytes   = 1024
	maxOutputBytes = 2048
	maxLineBytes   = 64 << 10
	maxDepth       = 64 // of XML elements and TAP subtests
)

// mapEntryBytes is the memory counted for an entry of a parser's map, in addition to its strings.
const mapEntryBytes = 64

// nameSeparator joins the names of nested tests.
const nameSeparator = " > "

// Status is a test's result. Of several results for one test, the greatest applies.
type Status int

// Skipped includes tests marked as to-do or as expected to fail.
const (
	Skipped Status = iota + 1
	Passed
	Failed
)

var statusNames = map[Status]string{Skipped: "skipped", Passed: "passed", Failed: "failed"}

func (s Status) String() string { return statusNames[s] }

// Test is one test's result. Suite and Name identify it across runs and checkouts.
type Test struct {
	Suite  string // package, file or class; may be empty
	Name   string
	Title  string // the innermost part of Name, without groups, classes or parameters
	File   string // relative to the repository root; empty if unknown; for Go, "DIRECTORY/" if only that is known
	Status Status
	Output string // unredacted excerpt, for failures only
}

// Report holds the results of one command.
type Report struct {
	Tests        []Test   // unique, and sorted by Suite and Name
	HasReport    bool     // a known runner ran, even if with zero tests
	BrokenSuites []string // suites, or runners, that failed to compile, load or finish; sorted
	IsTruncated  bool     // results were dropped at a limit
}

type testID struct{ suite, name string }

// resultSet accumulates results within maxTestCount and maxResultBytes.
type resultSet struct {
	tests        map[testID]Test
	brokenSuites map[string]bool
	byteCount    int
	hasReport    bool
	isTruncated  bool
}

func newResultSet() *resultSet {
	return &resultSet{tests: map[testID]Test{}, brokenSuites: map[string]bool{}}
}

// addTest merges test into the set. The result does not depend on the order of calls.
func (s *resultSet) addTest(test Test) {
	s.hasReport = true
	if test.Status != Failed {
		test.Output = ""
	}
	test.Suite, test.Name, test.Title, test.File = copyName(test.Suite), copyName(test.Name), copyName(test.Title), copyName(test.File)
	test.Output = strings.Clone(text.Truncate(strings.TrimSpace(test.Output), maxOutputBytes))
	id := testID{test.Suite, test.Name}
	previous := s.tests[id]
	order := cmp.Or(cmp.Compare(test.Status, previous.Status), cmp.Compare(test.File, previous.File), cmp.Compare(test.Title, previous.Title), cmp.Compare(test.Output, previous.Output))
	if order > 0 && s.reserveBytes(countBytes(test)-countBytes(previous)) {
		s.tests[id] = test
	}
}

func (s *resultSet) addBrokenSuite(suite string) {
	if suite = copyName(suite); !s.brokenSuites[suite] && s.reserveBytes(len(suite)) {
		s.brokenSuites[suite] = true
	}
}

// reserveBytes reports whether the set has capacity for one more entry of byteCount bytes.
func (s *resultSet) reserveBytes(byteCount int) bool {
	if len(s.tests)+len(s.brokenSuites) >= maxTestCount || s.byteCount+byteCount > maxResultBytes {
		s.isTruncated = true
		return false
	}
	s.byteCount += byteCount
	return true
}

func countBytes(test Test) int {
	return len(test.Suite) + len(test.Name) + len(test.Title) + len(test.File) + len(test.Output)
}

// copyName truncates and copies name, so that it does not retain the line that it is part of.
func copyName(name string) string { return strings.Clone(text.Truncate(name, maxNameBytes)) }
