package testreport

import (
	"encoding/json"
	"io"
)

// parseHookRecords parses the JSON lines that the Node.js, Python and Ruby hooks write for one run:
// "start", a record per test or broken suite, and "end".
func parseHookRecords(content io.Reader, results *resultSet) {
	var runner string
	isRunning := false
	forEachLine(content, func(line string) {
		var record struct{ Event, Suite, Name, Title, File, Output string }
		if json.Unmarshal([]byte(line), &record) != nil {
			return
		}
		switch record.Event {
		case "start":
			runner, isRunning, results.hasReport = record.Suite, true, true
		case "end":
			isRunning = false
		case "broken":
			results.addBrokenSuite(record.Suite)
		default:
			if status, ok := statusByEvent[record.Event]; ok {
				results.addTest(Test{record.Suite, record.Name, record.Title, record.File, status, record.Output})
			}
		}
	})
	if isRunning {
		results.addBrokenSuite(runner)
	}
}

// statusByEvent maps the events of the hooks and of `go test -json` that end a test.
var statusByEvent = map[string]Status{"pass": Passed, "fail": Failed, "skip": Skipped}
