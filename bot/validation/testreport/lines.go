package testreport

import (
	"bytes"
	"io"
)

// lineWriter calls handleLine with the first maxLineBytes of each line.
type lineWriter struct {
	handleLine func(line string)
	buffer     []byte
}

func (w *lineWriter) Write(data []byte) (int, error) {
	for line := range bytes.Lines(data) {
		line, isComplete := bytes.CutSuffix(line, []byte("\n"))
		w.buffer = append(w.buffer, line[:min(len(line), maxLineBytes-len(w.buffer))]...)
		if isComplete {
			w.flushLine()
		}
	}
	return len(data), nil
}

func (w *lineWriter) flushLine() {
	if len(w.buffer) > 0 {
		w.handleLine(string(w.buffer))
		w.buffer = w.buffer[:0]
	}
}

// forEachLine calls handleLine for each non-empty line, up to the end of reader or its first error.
func forEachLine(reader io.Reader, handleLine func(line string)) {
	writer := lineWriter{handleLine: handleLine}
	_, _ = io.Copy(&writer, reader)
	writer.flushLine()
}
