package agent

import "bytes"

const (
	maxLineBytes       = 1 << 20  // of one line of output
	maxJSONStringBytes = 16 << 10 // of each string in a JSON line
)

// A lineWriter calls onLine for each line written to it, in bounded memory. The
// line is valid only during the call.
type lineWriter struct {
	onLine func(line []byte)
	// isJSON truncates each long string instead of the line, so that the fields
	// after a huge string can still be parsed.
	isJSON bool

	line      []byte
	truncator jsonStringTruncator
}

func (w *lineWriter) Write(p []byte) (int, error) {
	for line := range bytes.Lines(p) {
		part, ended := bytes.CutSuffix(line, []byte{'\n'})
		if w.appendToLine(part); ended {
			w.flushLine()
		}
	}
	return len(p), nil
}

func (w *lineWriter) appendToLine(part []byte) {
	if !w.isJSON {
		w.line = append(w.line, part[:min(len(part), maxLineBytes-len(w.line))]...)
		return
	}
	for _, b := range part {
		if w.truncator.shouldKeepByte(b) && len(w.line) < maxLineBytes {
			w.line = append(w.line, b)
		}
	}
}

func (w *lineWriter) flushLine() {
	if len(bytes.TrimSpace(w.line)) > 0 {
		w.onLine(bytes.TrimSuffix(w.line, []byte{'\r'}))
	}
	w.line, w.truncator = w.line[:0], jsonStringTruncator{}
}

// A jsonStringTruncator scans JSON byte by byte and drops the ends of long strings.
type jsonStringTruncator struct {
	inString, escaped, truncating bool
	remainingHexDigits            int // of a \uXXXX escape, which must not be split
	length                        int
}

func (t *jsonStringTruncator) shouldKeepByte(b byte) bool {
	switch {
	case !t.inString:
		t.inString = b == '"'
		return true
	case t.escaped:
		t.escaped = false
		if b == 'u' {
			t.remainingHexDigits = 4
		}
	case t.remainingHexDigits > 0:
		t.remainingHexDigits--
	case b == '"':
		*t = jsonStringTruncator{}
		return true
	default:
		t.escaped = b == '\\'
		t.truncating = t.truncating || t.length >= maxJSONStringBytes && b&0xC0 != 0x80 // never inside a UTF-8 sequence
	}
	t.length++
	return !t.truncating
}
