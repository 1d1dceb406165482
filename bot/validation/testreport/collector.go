package testreport

import (
	"archive/tar"
	"cmp"
	"errors"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/afk/afk/bot/text"
)

// Collector gathers the results of one command. It is not safe for concurrent use.
type Collector struct {
	lines            lineWriter
	cargo            cargoParser
	tap              tapParser
	goIndex          goIndex
	rootDir          string
	failureCountLine string

	results *resultSet
	// A runner that has a hook may also write TAP or JUnit XML, with other names for the same tests.
	tapResults, junitResults *resultSet
}

// NewCollector returns an empty Collector.
func NewCollector() *Collector {
	c := &Collector{results: newResultSet(), tapResults: newResultSet(), junitResults: newResultSet()}
	c.cargo.results, c.tap.results = c.results, c.tapResults
	c.lines.handleLine = func(line string) {
		line = strings.TrimRight(text.StripInvisible(line), " \t\r")
		c.cargo.parseLine(line)
		c.tap.parseLine(line)
		parseSummaryLine(line, c.results)
		if len(line) < 40 && failureCountPattern().MatchString(line) {
			c.failureCountLine = line
		}
	}
	return c
}

// Write parses the command's combined stdout and stderr. It never fails.
func (c *Collector) Write(data []byte) (int, error) { return c.lines.Write(data) }

// CollectFiles calls runScript, which must run [CollectScript] with the given stdout, and parses
// what it writes. It returns runScript's error; a malformed archive sets [Report.IsTruncated].
func (c *Collector) CollectFiles(runScript func(stdout io.Writer) error) error {
	reader, writer := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		c.parseArchive(reader)
		_, _ = io.Copy(io.Discard, reader) // the script must not block on unread output
	}()
	err := runScript(writer)
	_ = writer.Close()
	<-done
	return err
}

func (c *Collector) parseArchive(reader io.Reader) {
	archive := tar.NewReader(reader)
	for {
		header, err := archive.Next()
		if err != nil {
			c.results.isTruncated = c.results.isTruncated || !errors.Is(err, io.EOF)
			return
		}
		// A sparse entry can expand to far more bytes than the archive has.
		if header.Typeflag == tar.TypeReg && header.PAXRecords["GNU.sparse.major"]+header.PAXRecords["GNU.sparse.map"] == "" {
			c.parseFile(header.Name, archive)
		}
	}
}

func (c *Collector) parseFile(name string, content io.Reader) {
	switch extension := path.Ext(name); {
	case extension == ".root":
		forEachLine(content, func(line string) { c.rootDir = line })
	case extension == ".goindex":
		forEachLine(content, c.goIndex.parseLine)
	case extension == ".gotest":
		parseGoEvents(content, c.results)
	case extension == ".jsonl":
		parseHookRecords(content, c.results)
	case extension == ".trx":
		parseTRX(content, c.results)
	case extension == ".phpunit":
		c.results.hasReport = true
		if !parseJUnit(content, c.results) {
			c.results.addBrokenSuite("phpunit")
		}
	case strings.HasPrefix(path.Base(name), "TEST-"): // Surefire, Gradle and Ant
		parseJUnit(content, c.results)
	default:
		parseJUnit(content, c.junitResults)
	}
}

// Report returns the results. Call it after the command has ended.
func (c *Collector) Report() Report {
	c.lines.flushLine()
	c.cargo.finishSuite()
	c.tap.finishStream()

	merged := newResultSet()
	c.mergeResults(merged, c.results, nil)
	if c.tap.hasPlan {
		c.mergeResults(merged, c.tapResults, listTAPNames(c.results, c.rootDir))
	}
	if len(merged.tests) == 0 {
		c.mergeResults(merged, c.junitResults, nil)
	}
	if !merged.hasReport && c.failureCountLine != "" {
		merged.addTest(Test{Name: failureCountTestName, Title: failureCountTestName, Status: Failed, Output: c.failureCountLine})
	}
	tests := slices.SortedFunc(maps.Values(merged.tests), func(a, b Test) int {
		return cmp.Or(cmp.Compare(a.Suite, b.Suite), cmp.Compare(a.Name, b.Name))
	})
	return Report{tests, merged.hasReport, slices.Sorted(maps.Keys(merged.brokenSuites)), merged.isTruncated}
}

func (c *Collector) mergeResults(target, source *resultSet, excludedNames map[string]bool) {
	target.hasReport = target.hasReport || source.hasReport
	target.isTruncated = target.isTruncated || source.isTruncated
	for _, test := range source.tests {
		if !excludedNames[test.Name] {
			test.File = normalizeFile(cmp.Or(test.File, c.goIndex.findFile(test)), c.rootDir)
			test.Suite, test.Name = normalizeName(test.Suite, c.rootDir), normalizeName(test.Name, c.rootDir)
			test.Title = cmp.Or(normalizeName(test.Title, c.rootDir), deriveTitle(test.Name))
			target.addTest(test)
		}
	}
	for suite := range source.brokenSuites {
		target.addBrokenSuite(normalizeName(suite, c.rootDir))
	}
}
