package testreport

import (
	"slices"
	"strconv"
	"strings"

	"github.com/afk/afk/bot/text"
)

var (
	tapTestPattern      = text.NewLazyRegexp(`^(not )?ok(?: (\d+)(?: -)?(?: (.*))?| - (.*))$`)
	tapPlanPattern      = text.NewLazyRegexp(`^1\.\.(\d+)(?: +#.*)?$`)
	tapDirectivePattern = text.NewLazyRegexp(`(?i)(?:^| )# *(?:(skip|todo)|time=|timeout after).*`)
	tapDurationPattern  = text.NewLazyRegexp(` (?:in \d+(?:ms|sec)|\(\d+(?:\.\d+)?m?s\))$`)
)

const tapIndentWidth = 4

// tapParser parses the Test Anything Protocol.
type tapParser struct {
	results *resultSet
	hasPlan bool // the output has a plan or version line, so it is TAP

	parents      []string // names of the enclosing subtests, by depth
	heading      string   // tape names a test in a comment, and reports its assertions
	hasHeadings  bool
	yamlEnd      string // the line that ends the current YAML block
	isAfterTest  bool
	needsPlan    bool
	plannedCount int
	testCount    int
}

func (p *tapParser) parseLine(line string) {
	content := strings.TrimLeft(line, " ")
	indent := len(line) - len(content)
	depth := min(indent/tapIndentWidth, maxDepth)
	isAfterTest := p.isAfterTest
	p.isAfterTest = false
	if p.yamlEnd != "" && (indent > 0 || content == "") {
		if line == p.yamlEnd {
			p.yamlEnd = ""
		}
		return
	}
	p.yamlEnd = ""
	switch {
	case isAfterTest && content == "---":
		p.yamlEnd = line[:indent] + "..."
	case strings.HasPrefix(line, "TAP version "):
		p.finishStream()
		p.hasPlan, p.needsPlan, p.results.hasReport, p.hasHeadings = true, true, true, line == "TAP version 13"
	case strings.HasPrefix(content, "# Subtest: "):
		p.parents = append(p.parents[:min(depth, len(p.parents))], copyName(strings.TrimPrefix(content, "# Subtest: ")))
		p.hasHeadings, p.heading = false, ""
	case p.hasHeadings && strings.HasPrefix(line, "# "):
		p.heading = line[2:]
	case strings.HasPrefix(line, "Bail out!"):
		p.results.addBrokenSuite("TAP")
	case strings.HasPrefix(line, "1.."):
		p.parsePlan(line)
	case indent%tapIndentWidth == 0:
		p.parseTest(content, depth)
	}
}

func (p *tapParser) parsePlan(line string) {
	match := tapPlanPattern().FindStringSubmatch(line)
	if match == nil {
		return
	}
	if p.plannedCount > 0 {
		p.finishStream()
	}
	p.plannedCount, _ = strconv.Atoi(match[1]) // saturates on overflow
	p.hasPlan, p.needsPlan, p.results.hasReport = true, false, true
}

func (p *tapParser) parseTest(content string, depth int) {
	match := tapTestPattern().FindStringSubmatch(content)
	if match == nil {
		return
	}
	name, status := match[3]+match[4], Passed
	if match[1] != "" {
		status = Failed
	}
	if directive := tapDirectivePattern().FindStringSubmatch(name); directive != nil {
		name = strings.TrimSuffix(name, directive[0])
		if strings.EqualFold(directive[1], "todo") || directive[1] != "" && status == Passed {
			status = Skipped
		}
	}
	if depth == 0 {
		p.testCount++
	}
	p.isAfterTest = true
	suite := p.heading
	if depth > 0 {
		suite = strings.Join(p.parents[:min(depth, len(p.parents))], nameSeparator)
	}
	name = tapDurationPattern().ReplaceAllString(name, "")
	p.results.addTest(Test{Suite: suite, Name: name, Title: name, Status: status})
}

func (p *tapParser) finishStream() {
	if p.needsPlan || p.testCount < p.plannedCount {
		p.results.addBrokenSuite("TAP")
	}
	*p = tapParser{results: p.results, hasPlan: p.hasPlan}
}

// listTAPNames returns the names that a TAP reporter would print for the tests and broken suites in results.
func listTAPNames(results *resultSet, rootDir string) map[string]bool {
	names := map[string]bool{}
	for suite := range results.brokenSuites {
		names[suite], names[normalizeFile(suite, rootDir)] = true, true
	}
	for id := range results.tests {
		parts := strings.SplitN(id.name, nameSeparator, maxDepth)
		for _, name := range slices.Concat(parts, []string{strings.Join(parts, " "), id.name}) {
			if len(names) < 4*maxTestCount {
				names[name] = true
			}
		}
	}
	return names
}
