package testreport

import (
	"strings"

	"github.com/afk/afk/bot/text"
)

var (
	cargoTargetPattern  = text.NewLazyRegexp(`^ +(?:Running (?:unittests )?(\S+) \(.*/([^/]+)-[0-9a-f]{16}\)|(Doc-tests \S+))$`)
	cargoVerbosePattern = text.NewLazyRegexp("^ +Running `(?:.* )?/\\S*/deps/(\\w+)-[0-9a-f]{16}(?: .*)?`$")
	cargoStartPattern   = text.NewLazyRegexp(`^running (\d+) tests?$`)
	cargoTestPattern    = text.NewLazyRegexp(`^test (.+?)(?: ?\(line \d+\))?(?: - should panic| - compile(?: fail)?)? \.\.\.(?: (.*))?$`)
	cargoErrorPattern   = text.NewLazyRegexp("^error: could not compile `([^`]+)`")
)

var cargoStatuses = map[string]Status{"ok": Passed, "FAILED": Failed, "ignored": Skipped}

// cargoParser parses the output of `cargo test`, which has no structured format on stable Rust.
type cargoParser struct {
	results     *resultSet
	suite       string
	pendingName string // with --nocapture, a test's output precedes its result
	isRunning   bool
}

func (p *cargoParser) parseLine(line string) {
	if match := cargoTargetPattern().FindStringSubmatch(line); match != nil {
		p.finishSuite()
		p.suite = strings.TrimSpace(match[2] + " " + match[1] + match[3])
		return
	}
	if match := cargoVerbosePattern().FindStringSubmatch(line); match != nil { // --verbose prints the command instead
		p.finishSuite()
		p.suite = match[1]
		return
	}
	if match := cargoErrorPattern().FindStringSubmatch(line); match != nil {
		p.results.addBrokenSuite(match[1])
		return
	}
	switch {
	case p.suite == "": // `cargo test --quiet` names neither targets nor tests
	case cargoStartPattern().MatchString(line):
		p.isRunning, p.results.hasReport = true, true
	case strings.HasPrefix(line, "test result: "):
		p.isRunning, p.pendingName = false, ""
	case p.isRunning:
		p.parseTestLine(line)
	}
}

func (p *cargoParser) parseTestLine(line string) {
	if match := cargoTestPattern().FindStringSubmatch(line); match != nil {
		p.pendingName, line = match[1], match[2]
	}
	result, _, _ := strings.Cut(line, ", ") // "ignored, REASON"
	if status, ok := cargoStatuses[result]; ok && p.pendingName != "" {
		p.results.addTest(Test{Suite: p.suite, Name: p.pendingName, Status: status})
		p.pendingName = ""
	}
}

func (p *cargoParser) finishSuite() {
	if p.isRunning {
		p.results.addBrokenSuite(p.suite)
	}
	p.isRunning, p.pendingName = false, ""
}
