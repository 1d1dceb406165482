package testreport

import (
	"cmp"
	"encoding/xml"
	"io"
	"slices"
	"strings"

	"golang.org/x/net/html/charset"

	"github.com/afk/afk/bot/text"
)

const maxXMLTokenBytes = 16 << 20

// walkXML calls visit for each token of a document whose root element is one of rootNames.
// isComplete is false if the document is truncated, malformed, or exceeds a limit.
func walkXML(content io.Reader, rootNames []string, visit func(xml.Token)) (hasRoot, isComplete bool) {
	limited := &io.LimitedReader{R: content}
	decoder := xml.NewDecoder(limited)
	decoder.Strict, decoder.CharsetReader = false, charset.NewReaderLabel
	for depth := 0; depth <= maxDepth; {
		limited.N = maxXMLTokenBytes
		token, err := decoder.RawToken()
		if err != nil {
			break
		}
		switch element := token.(type) {
		case xml.StartElement:
			if !hasRoot && !slices.Contains(rootNames, element.Name.Local) {
				return false, false
			}
			hasRoot = true
			depth++
		case xml.EndElement:
			depth--
		case xml.ProcInst:
			decoder.CharsetReader = func(_ string, input io.Reader) (io.Reader, error) { return input, nil } // converters must not stack
		}
		if hasRoot {
			if visit(token); depth <= 0 {
				return true, true
			}
		}
	}
	return hasRoot, false
}

func getAttribute(element xml.StartElement, name string) string {
	for _, attribute := range element.Attr {
		if attribute.Name.Local == name {
			return attribute.Value
		}
	}
	return ""
}

// parseJUnit parses content and reports whether it is a complete JUnit XML document.
func parseJUnit(content io.Reader, results *resultSet) bool {
	var suite string
	var test Test
	isInFailure := false
	hasRoot, isComplete := walkXML(content, []string{"testsuites", "testsuite"}, func(token xml.Token) {
		switch element := token.(type) {
		case xml.StartElement:
			switch element.Name.Local {
			case "testsuite":
				suite = getAttribute(element, "name")
			case "testcase":
				test = Test{Suite: cmp.Or(getAttribute(element, "classname"), suite), Name: getAttribute(element, "name"), File: getAttribute(element, "file"), Status: Passed}
				if text.ContainsWord(getAttribute(element, "status"), "notrun disabled skipped") {
					test.Status = Skipped
				}
			case "failure", "error":
				test.Status, test.Output, isInFailure = Failed, getAttribute(element, "message"), true
			case "skipped":
				if test.Status == Passed {
					test.Status = Skipped
				}
			}
		case xml.CharData:
			if isInFailure && strings.TrimSpace(test.Output) == "" {
				test.Output = string(element)
			}
		case xml.EndElement:
			isInFailure = false
			if element.Name.Local == "testcase" {
				addJUnitTest(test, results)
				test = Test{}
			}
		}
	})
	results.hasReport = results.hasReport || hasRoot
	if hasRoot && !isComplete {
		results.addBrokenSuite(cmp.Or(suite, "JUnit"))
	}
	return isComplete
}

func addJUnitTest(test Test, results *resultSet) {
	// Surefire and Gradle report a failure in a class's setup as a test with one of these names.
	if test.Status == Failed && slices.Contains([]string{"", test.Suite, "initializationError", "classMethod"}, test.Name) {
		results.addBrokenSuite(test.Suite)
	} else if test.Name != "" {
		results.addTest(test)
	}
}

var trxStatuses = map[string]Status{"Passed": Passed, "PassedButRunAborted": Passed, "NotExecuted": Skipped, "Inconclusive": Skipped, "Pending": Skipped}

// parseTRX parses a report of `dotnet test`, in which results precede the definitions that name their classes.
func parseTRX(content io.Reader, results *resultSet) {
	pending := newResultSet() // Suite holds the test's ID
	classes := map[string]string{}
	var definitionID string
	var outcome string
	hasRoot, isComplete := walkXML(content, []string{"TestRun"}, func(token xml.Token) {
		element, _ := token.(xml.StartElement)
		switch element.Name.Local {
		case "UnitTestResult":
			status := cmp.Or(trxStatuses[getAttribute(element, "outcome")], Failed)
			pending.addTest(Test{Suite: getAttribute(element, "testId"), Name: getAttribute(element, "testName"), Status: status})
		case "UnitTest":
			definitionID = copyName(getAttribute(element, "id"))
		case "TestMethod":
			if class := copyName(getAttribute(element, "className")); pending.reserveBytes(mapEntryBytes + len(definitionID) + len(class)) {
				classes[definitionID] = class
			}
		case "ResultSummary":
			outcome = getAttribute(element, "outcome")
		}
	})
	hasFailure := false
	for _, test := range pending.tests {
		hasFailure = hasFailure || test.Status == Failed
		test.Suite = classes[test.Suite]
		results.addTest(test)
	}
	results.hasReport = results.hasReport || hasRoot
	results.isTruncated = results.isTruncated || pending.isTruncated
	if hasRoot && (!isComplete || outcome == "Aborted" || outcome == "Failed" && !hasFailure) {
		results.addBrokenSuite("dotnet test")
	}
}
