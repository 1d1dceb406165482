// Package logexcerpt extracts the part of a log that shows why a command failed.
package logexcerpt

import (
	"bytes"
	"slices"
	"strings"

	"github.com/afk/afk/bot/text"
)

const (
	// maxLineBytes is the length at which lines are wrapped. Longer words are omitted.
	maxLineBytes = 4096
	// Context lines kept around a failure line.
	linesBefore, linesAfter = 8, 16
	// maxSimilarLines limits the matched lines that differ only in their numbers.
	maxSimilarLines = 3
	omissionMarker  = "[…]\n"
)

// Writer keeps the failure lines of a log, their context, and the log's tail.
// Its memory use is a small multiple of maxBytes for any input.
// It is not safe for concurrent use.
type Writer struct {
	maxBytes     int
	fullLog      []byte // the whole log, until it exceeds maxBytes
	writtenBytes int64

	partialLine  []byte // not yet terminated
	skippingWord bool   // discarding the rest of an overlong word
	recentLines  logSegment
	matches      [levelCount]failureMatches
}

// failureMatches holds the first log segments around the lines of one failureLevel.
type failureMatches struct {
	segments []logSegment
	size     int
	// Trailing context that may still be appended to the last segment.
	remainingLines, remainingBytes int
	countByHash                    map[uint64]int
}

// NewWriter returns a Writer whose excerpt has at most maxBytes.
func NewWriter(maxBytes int) *Writer { return &Writer{maxBytes: max(maxBytes, 0)} }

// Write appends p to the log. It never fails.
func (w *Writer) Write(p []byte) (int, error) {
	if w.writtenBytes += int64(len(p)); w.writtenBytes <= int64(w.maxBytes) {
		w.fullLog = append(w.fullLog, p...)
	}
	for rest := p; len(rest) > 0; {
		chunk := rest[:min(len(rest), maxLineBytes-len(w.partialLine))]
		if end := bytes.IndexByte(chunk, '\n'); end >= 0 {
			chunk = chunk[:end+1]
		}
		rest = rest[len(chunk):]
		w.appendChunk(chunk)
	}
	return len(p), nil
}

// wordDelimiters do not occur in secrets, so truncating at one cannot leave a partial secret.
const wordDelimiters = " \t\r\n,;\"'<>()[]{}"

// appendChunk appends chunk to partialLine. The result must not exceed maxLineBytes.
func (w *Writer) appendChunk(chunk []byte) {
	if w.skippingWord {
		end := bytes.IndexAny(chunk, wordDelimiters)
		if end < 0 {
			return
		}
		chunk, w.skippingWord = chunk[end:], false
	}
	w.partialLine = append(w.partialLine, chunk...)
	end := len(w.partialLine)
	if w.partialLine[end-1] != '\n' {
		if end < maxLineBytes {
			return
		}
		if end = bytes.LastIndexAny(w.partialLine, wordDelimiters) + 1; end == 0 {
			w.partialLine, w.skippingWord = append(w.partialLine[:0], text.Ellipsis...), true
			return
		}
	}
	w.appendLine(normalizeLogLine(string(w.partialLine[:end])))
	w.partialLine = append(w.partialLine[:0], w.partialLine[end:]...)
}

func (w *Writer) appendLine(line string) {
	start := w.recentLines.getEndOffset()
	w.recentLines.text = append(append(w.recentLines.text, line...), '\n')
	for i := range w.matches {
		w.matches[i].appendTrailingContext(w.recentLines, start)
	}
	if level := classifyLine(line); level < levelCount && w.matches[level].size < w.maxBytes {
		w.matches[level].recordMatch(line, w.recentLines, start, w.maxBytes)
	}
	if retainBytes := w.maxBytes + 4*maxLineBytes; len(w.recentLines.text) > 2*retainBytes {
		retained := takeLastLines(w.recentLines, retainBytes)
		w.recentLines = logSegment{retained.start, append(w.recentLines.text[:0], retained.text...)}
	}
}

// appendTrailingContext appends the line at start to the last segment, within the remaining limits.
func (m *failureMatches) appendTrailingContext(recent logSegment, start int64) {
	if m.remainingLines == 0 {
		return
	}
	line := recent.text[start-recent.start:]
	if m.remainingLines, m.remainingBytes = m.remainingLines-1, m.remainingBytes-len(line); m.remainingBytes < 0 {
		m.remainingLines = 0
		return
	}
	m.addSegment(logSegment{start, line})
}

// recordMatch stores the failure line at start with its leading context.
func (m *failureMatches) recordMatch(line string, recent logSegment, start int64, maxBytes int) {
	if m.countByHash == nil {
		m.countByHash = map[uint64]int{}
	}
	hash := hashLineIgnoringNumbers(line)
	if m.countByHash[hash] >= maxSimilarLines || len(m.countByHash) > maxBytes {
		return
	}
	m.countByHash[hash]++
	leadingContext := takeLastLines(logSegment{recent.start, recent.text[:start-recent.start]}, maxBytes/8)
	for extra := bytes.Count(leadingContext.text, []byte{'\n'}) - linesBefore; extra > 0; extra-- {
		leadingContext = takeLastLines(leadingContext, len(leadingContext.text)-1)
	}
	m.addSegment(logSegment{leadingContext.start, recent.text[leadingContext.start-recent.start:]})
	m.remainingLines, m.remainingBytes = linesAfter, maxBytes/4
}

func (m *failureMatches) addSegment(s logSegment) {
	var addedBytes int
	m.segments, addedBytes = appendSegment(m.segments, s)
	m.size += addedBytes
}

// String returns the excerpt so far, without timestamps and terminal escapes.
// Each omitted part is replaced by the line "[…]".
func (w *Writer) String() string {
	if w.writtenBytes <= int64(w.maxBytes) {
		lines := strings.Split(string(w.fullLog), "\n")
		for i, line := range lines {
			lines[i] = normalizeLogLine(line)
		}
		return text.Truncate(strings.Join(lines, "\n"), w.maxBytes)
	}
	flushed := w.cloneAndFlush()
	if flushed.recentLines.getEndOffset() <= int64(w.maxBytes) {
		return string(flushed.recentLines.text)
	}
	return flushed.buildExcerpt()
}

// cloneAndFlush returns a copy of w with partialLine appended as a complete line.
func (w *Writer) cloneAndFlush() *Writer {
	c := *w
	c.recentLines.text = slices.Clone(w.recentLines.text)
	for i := range c.matches {
		v := &c.matches[i]
		v.segments, v.countByHash = mergeSegments(v.segments), nil
	}
	if len(c.partialLine) > 0 {
		c.appendLine(normalizeLogLine(string(c.partialLine)))
	}
	return &c
}

// buildExcerpt allocates up to three quarters of maxBytes to matches, in
// failureLevel order, and the rest to the log's tail.
func (w *Writer) buildExcerpt() string {
	var chosen []logSegment
	budgetBytes := w.maxBytes * 3 / 4
	for _, v := range w.matches {
		for _, p := range v.segments {
			if remainingBytes := budgetBytes - computeOutputSize(chosen) - len(omissionMarker) - 1; remainingBytes > len(omissionMarker) {
				chosen = mergeSegments(append(chosen, takeFirstLines(p, remainingBytes)))
			}
		}
	}
	tail := takeLastLines(w.recentLines, w.maxBytes-computeOutputSize(chosen)-len(omissionMarker))
	var out strings.Builder
	for _, p := range mergeSegments(append(chosen, tail)) {
		if p.start > 0 {
			out.WriteString(omissionMarker)
		}
		out.Write(p.text)
		if !bytes.HasSuffix(p.text, []byte{'\n'}) {
			out.WriteByte('\n')
		}
	}
	return text.Truncate(out.String(), w.maxBytes)
}
