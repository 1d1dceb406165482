package logexcerpt

import (
	"slices"
	"strings"

	"github.com/afk/afk/bot/text"
)

// failureLevel is how strongly a log line indicates the cause of a failure. Lower is stronger.
type failureLevel int

const (
	levelFailure failureLevel = iota // a test runner or compiler reports a failure
	levelError                       // a program reports an error, which may be expected
	levelKeyword                     // the line only contains an error keyword
	levelCount
)

// failurePrefixes are matched after a line's indentation.
var failurePrefixes = [...]string{
	"--- FAIL", "FAIL ", "FAIL\t", "FAIL:", "FAILED ", "panic: ", "fatal error: ", "WARNING: DATA RACE",
	"not ok ", "● ", "✕ ", "✖ ", "× ", "AssertionError", "error[", "error TS", "##[error]",
	"E   ", "ERROR: test", "ERROR collecting", "Failure/Error:", "[ERROR] Fail", "[ERROR] COMPILATION", "Segmentation fault",
}

var errorPrefixes = [...]string{
	"error:", "error ", "Error:", "ERROR:", "[ERROR]", "fatal:", "Traceback (most", "Exception in thread", "Caused by:",
	"npm ERR!", "npm error", "ERR_PNPM", "make: ***", "Killed",
}

func classifyLine(line string) failureLevel {
	line = strings.TrimLeft(line, " \t")
	switch {
	case startsWithAny(line, failurePrefixes[:]) && line != "● Console", isGoDiagnostic(line),
		strings.HasPrefix(line, "thread '") && strings.Contains(line, " panicked"):
		return levelFailure
	case !containsAny(line, "rror", "RROR", "FAIL", "failed", "xception"):
		if startsWithAny(line, errorPrefixes[:]) {
			return levelError
		}
		return levelCount
	case containsAny(line, ": error: ", ": error ", " - error TS", ": fatal error: ", "<<< FAILURE!", "<<< ERROR!", ".java:["):
		return levelFailure
	case startsWithAny(line, errorPrefixes[:]), containsAny(line, "Error: ", "Exception: ", "  error  ", " FAILED"):
		return levelError
	}
	return levelKeyword
}

func startsWithAny(s string, prefixes []string) bool {
	return s != "" && slices.ContainsFunc(prefixes, func(prefix string) bool { return s[0] == prefix[0] && strings.HasPrefix(s, prefix) })
}

func containsAny(s string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(s, part) })
}

// isGoDiagnostic matches "x.go:1:2: …". Test log lines have no column number.
func isGoDiagnostic(line string) bool {
	location, _, _ := strings.Cut(line, " ")
	return strings.HasSuffix(location, ":") && strings.Count(location, ":") == 3 && strings.Contains(location, ".go:")
}

// hashLineIgnoringNumbers skips words that contain digits, such as times, counts and IDs.
func hashLineIgnoringNumbers(line string) uint64 {
	const prime = 1099511628211
	var lineHash, wordHash uint64
	numeric := false
	for i := 0; i <= len(line); i++ {
		if i < len(line) && text.IsAlphanumeric(rune(line[i])) {
			wordHash, numeric = (wordHash^uint64(line[i]))*prime, numeric || line[i] <= '9'
			continue
		}
		if !numeric {
			lineHash = (lineHash ^ wordHash) * prime
		}
		wordHash, numeric = 0, false
	}
	return lineHash
}

// normalizeLogLine applies carriage returns, and removes invisible characters and the Actions timestamp.
func normalizeLogLine(line string) string {
	line = strings.TrimPrefix(strings.TrimRight(line, "\r\n"), "\ufeff")
	if len(line) > len("2006-01-02T15:04:05") && line[4] == '-' && line[10] == 'T' && line[13] == ':' {
		if timestamp, rest, _ := strings.Cut(line, " "); strings.HasSuffix(timestamp, "Z") && len(timestamp) <= len("2006-01-02T15:04:05.999999999Z") {
			line = rest
		}
	}
	if strings.IndexByte(line, '\r') >= 0 {
		line = line[strings.LastIndexByte(line, '\r')+1:]
	}
	return text.StripInvisible(line)
}
