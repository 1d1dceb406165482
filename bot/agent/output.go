package agent

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"
	"sync"

	"github.com/afk/afk/bot/logexcerpt"
	"github.com/afk/afk/bot/text"
)

const (
	maxLogBytes       = 2 << 20 // per session
	maxLogLineCount   = 20_000
	maxLogLineBytes   = 1000    // of a line that an agent printed
	maxEventLineBytes = 300     // of the log line for a CLI's message or tool call
	maxErrorBytes     = 2 << 10 // of an error message, and separately of standard error
)

// A progressLog forwards lines until maxLogLineCount or maxLogBytes is exceeded.
type progressLog struct {
	mu                   sync.Mutex
	printLine            func(line string)
	lineCount, byteCount int
	limitExceeded        bool
}

func (l *progressLog) logLine(line string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.limitExceeded || l.printLine == nil {
		return
	}
	line = text.Truncate(line, maxLogLineBytes)
	l.lineCount++
	l.byteCount += len(line)
	if l.limitExceeded = l.lineCount > maxLogLineCount || l.byteCount > maxLogBytes; l.limitExceeded {
		line = fmt.Sprintf("The agent has printed over %d lines or %d MiB; the rest is not logged.", maxLogLineCount, maxLogBytes>>20)
	}
	l.printLine(line)
}

// An outputCollector parses and logs the output of one agent process.
type outputCollector struct {
	log      *progressLog
	onResult func()

	stdout, stderr lineWriter
	stderrExcerpt  *logexcerpt.Writer

	conversationID string
	result         outputEvent // the first event with isResult
}

// newOutputCollector parses standard output with parseEvent, or logs it as plain text if parseEvent is nil.
func newOutputCollector(parseEvent func([]byte) outputEvent, log *progressLog, onResult func()) *outputCollector {
	o := &outputCollector{log: log, onResult: onResult, stderrExcerpt: logexcerpt.NewWriter(maxErrorBytes)}
	o.stderr.onLine = func(line []byte) { log.logLine(copyLinePrefix(line)) }
	o.stdout.isJSON = parseEvent != nil
	o.stdout.onLine = func(line []byte) {
		if parseEvent != nil && bytes.HasPrefix(line, []byte("{")) {
			o.handleEvent(parseEvent(line))
			return
		}
		log.logLine(copyLinePrefix(line))
	}
	return o
}

// copyLinePrefix copies a prefix of line that is longer than the log keeps, to avoid copying a huge line.
func copyLinePrefix(line []byte) string { return string(line[:min(len(line), 2*maxLogLineBytes)]) }

func (o *outputCollector) handleEvent(e outputEvent) {
	for _, line := range e.progressLines {
		if line = text.Truncate(text.CollapseWhitespace(line), maxEventLineBytes); line != "" {
			o.log.logLine(line)
		}
	}
	o.conversationID = cmp.Or(o.conversationID, e.conversationID)
	if e.isResult && !o.result.isResult {
		e.errorMessage = text.Truncate(e.errorMessage, maxErrorBytes)
		o.result = e
		o.onResult()
	}
}

func (o *outputCollector) flushLines() {
	o.stdout.flushLine()
	o.stderr.flushLine()
}

// appendStderr returns message followed by an excerpt of the agent's standard error.
func (o *outputCollector) appendStderr(message string) string {
	return strings.TrimSpace(message + "\n" + o.stderrExcerpt.String())
}
