package testreport

import (
	"regexp"
	"strings"

	"github.com/afk/afk/bot/text"
)

// A project's own runner may print a count of failures and still exit with 0.
var failureCountPattern = text.NewLazyRegexp(`^(?i:tests failed|failed tests): +[1-9]\d*$`)

const failureCountTestName = "the count of failed tests in the output"

// summaryFormats lists the runners that print each result on one self-contained line.
// A line has marker and matches pattern. A status that is not in statuses is a failure.
var summaryFormats = []struct {
	marker   string
	pattern  func() *regexp.Regexp
	statuses map[string]Status
}{
	{ // CTest
		" Test ",
		text.NewLazyRegexp(`^ *\d+/\d+ Test +#\d+: (?P<name>.+?) \.*(?: +|\*\*\*)(?P<status>Passed|Skipped|Not Run \(Disabled\)|Not Run|Failed|Timeout|Exception).* sec$`),
		map[string]Status{"Passed": Passed, "Skipped": Skipped, "Not Run (Disabled)": Skipped},
	},
	{ // cargo-nextest
		"] ",
		text.NewLazyRegexp(`^ +(?:TRY \d+ )?(?P<status>PASS|LEAK|SKIP|FAIL|TIMEOUT|ABORT|SIG[A-Z]+) \[[ \d.s]+\] (?:\([^)]*\) )?(?P<suite>\S+) (?P<name>\S+)$`),
		map[string]Status{"PASS": Passed, "LEAK": Passed, "SKIP": Skipped},
	},
	{ // prove
		".t .",
		text.NewLazyRegexp(`^(?:\[[\d:]+\] )?(?P<name>\S+\.t) \.+ (?P<status>ok|skipped)\b`),
		map[string]Status{"ok": Passed, "skipped": Skipped},
	},
	{ // prove's summary of failures
		"(Wstat: ",
		text.NewLazyRegexp(`^(?P<name>\S+\.t) +\(Wstat: (?:[1-9]|.* Failed: [1-9])`),
		nil,
	},
}

func parseSummaryLine(line string, results *resultSet) {
	for _, format := range summaryFormats {
		if !strings.Contains(line, format.marker) {
			continue
		}
		match := format.pattern().FindStringSubmatch(line)
		if match == nil {
			continue
		}
		getGroup := func(name string) string {
			if index := format.pattern().SubexpIndex(name); index >= 0 {
				return match[index]
			}
			return ""
		}
		status, ok := format.statuses[getGroup("status")]
		if !ok {
			status = Failed
		}
		results.addTest(Test{Suite: getGroup("suite"), Name: getGroup("name"), Status: status})
	}
}
