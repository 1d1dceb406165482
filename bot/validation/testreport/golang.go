package testreport

import (
	"cmp"
	"encoding/json"
	"io"
	"path"
	"strings"
)

// goParser parses the events of one `go test -json`.
type goParser struct {
	results  *resultSet
	packages map[string]goPackage // those that have not ended
	outputs  map[testID]string    // of the tests that have not ended
}

type goPackage struct{ hasFailedTest, hasSummary bool }

type goEvent struct{ Action, Package, Test, Output string }

func parseGoEvents(content io.Reader, results *resultSet) {
	parser := goParser{results, map[string]goPackage{}, map[testID]string{}}
	results.hasReport = true
	forEachLine(content, func(line string) {
		var event goEvent
		switch {
		case json.Unmarshal([]byte(line), &event) != nil || event.Package == "":
		case event.Test == "":
			parser.handlePackageEvent(event)
		default:
			parser.handleTestEvent(event)
		}
	})
	for name := range parser.packages {
		results.addBrokenSuite(name)
	}
	// The process exited or timed out during these tests.
	for id, output := range parser.outputs {
		results.addTest(newGoTest(id, Failed, output))
		results.addBrokenSuite(id.suite)
	}
}

func newGoTest(id testID, status Status, output string) Test {
	title, _, _ := strings.Cut(path.Base(id.name), "#") // "#01" numbers a repeated name
	return Test{Suite: id.suite, Name: id.name, Title: title, Status: status, Output: output}
}

func (p *goParser) handlePackageEvent(event goEvent) {
	state, isKnown := p.packages[event.Package]
	if status, isEnd := statusByEvent[event.Action]; isEnd {
		if status == Failed && (!state.hasFailedTest || !state.hasSummary) {
			p.results.addBrokenSuite(event.Package)
		}
		delete(p.packages, event.Package)
	} else if isKnown || p.results.reserveBytes(mapEntryBytes+len(event.Package)) {
		// A test binary prints this line after its last test, and not after a panic.
		state.hasSummary = state.hasSummary || event.Output == "FAIL\n"
		p.packages[event.Package] = state
	}
}

func (p *goParser) handleTestEvent(event goEvent) {
	id := testID{event.Package, event.Test}
	output, isRunning := p.outputs[id]
	entryBytes := mapEntryBytes + len(id.suite) + len(id.name)
	switch status, isEnd := statusByEvent[event.Action]; {
	case strings.HasPrefix(event.Test, "Benchmark"): // has no "pass" event
	case isEnd:
		if isRunning {
			delete(p.outputs, id)
			p.results.byteCount -= entryBytes + len(output)
		}
		p.results.addTest(newGoTest(id, status, output))
		if state, ok := p.packages[id.suite]; ok && status == Failed {
			state.hasFailedTest = true
			p.packages[id.suite] = state
		}
	case event.Action == "run" && !isRunning && p.results.reserveBytes(entryBytes):
		p.outputs[id] = ""
	case isRunning && !strings.HasPrefix(event.Output, "=== "):
		addition := event.Output[:min(len(event.Output), maxOutputBytes-len(output))]
		if addition != "" && p.results.reserveBytes(len(addition)) {
			p.outputs[id] = strings.Clone(output + addition)
		}
	}
}

// goIndex finds the file that declares a Go test, which the events do not name.
type goIndex struct {
	moduleDirs map[string]string // by module path
	files      map[testID]string // by directory and function
	byteCount  int
}

// parseLine parses "FILE:module PATH" or "FILE:func NAME".
func (x *goIndex) parseLine(line string) {
	file, declaration, _ := strings.Cut(line, ":")
	fields := strings.Fields(declaration)
	if x.byteCount += mapEntryBytes + len(line); len(fields) < 2 || x.byteCount > maxResultBytes {
		return
	}
	if x.files == nil {
		x.moduleDirs, x.files = map[string]string{}, map[testID]string{}
	}
	if fields[0] == "func" {
		id := testID{path.Dir(file), fields[1]}
		x.files[id] = max(x.files[id], file) // build constraints allow several declarations
	} else if path.Base(file) == "go.mod" {
		x.moduleDirs[strings.Trim(fields[1], `"`)] = path.Dir(file)
	}
}

func (x *goIndex) findFile(test Test) string {
	function, _, _ := strings.Cut(test.Name, "/")
	for end := len(test.Suite); end > 0; end = strings.LastIndexByte(test.Suite[:end], '/') {
		if dir, ok := x.moduleDirs[test.Suite[:end]]; ok {
			dir = path.Join(dir, test.Suite[end:])
			return cmp.Or(x.files[testID{dir, function}], dir+"/")
		}
	}
	return ""
}
