package agent

import (
	"encoding/json"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func splitLines(r io.Reader, isJSON bool) (lines []string) {
	w := lineWriter{isJSON: isJSON, onLine: func(line []byte) { lines = append(lines, string(line)) }}
	_, _ = io.Copy(&w, r)
	w.flushLine()
	return lines
}

func TestLineWriterHandlesSingleByteWrites(t *testing.T) {
	for _, isJSON := range []bool{false, true} {
		got := splitLines(iotest.OneByteReader(strings.NewReader("a\r\n\n \n\"open\n{}\nlast")), isJSON)
		if expected := []string{"a", `"open`, "{}", "last"}; !slices.Equal(got, expected) {
			t.Errorf("lines = %q; expected %q", got, expected)
		}
	}
}

func TestLineWriterTruncatesLongLine(t *testing.T) {
	for _, isJSON := range []bool{false, true} {
		got := splitLines(strings.NewReader(strings.Repeat("x", 2*maxLineBytes)+"\nnext\n"), isJSON)
		if len(got) != 2 || len(got[0]) != maxLineBytes || got[1] != "next" {
			t.Errorf("got %d lines, the first of %d bytes; expected 2, and maxLineBytes", len(got), len(got[0]))
		}
	}
}

func FuzzLineWriterKeepsTruncatedJSONValid(f *testing.F) {
	for i := range uint8(8) {
		f.Add("\\\"\x01é😀<", i)
	}
	f.Fuzz(func(t *testing.T, tail string, lead uint8) {
		type line struct{ Long, After string }
		tail = strings.ToValidUTF8(tail, "")
		sent := line{strings.Repeat("x", maxJSONStringBytes-int(lead)) + strings.Repeat(tail, 4), "kept"}
		encoded, _ := json.Marshal(sent)
		var got line
		if err := json.Unmarshal([]byte(splitLines(strings.NewReader(string(encoded)), true)[0]), &got); err != nil {
			t.Fatal(err)
		}
		if got.After != "kept" || !strings.HasPrefix(sent.Long, got.Long) || len(got.Long) > maxJSONStringBytes+6 {
			t.Errorf("Long has %d bytes and ends in %q, After = %q; expected a prefix within the limit and After unchanged", len(got.Long), got.Long[len(got.Long)-9:], got.After)
		}
	})
}

func FuzzOutputCollectorLimitsLineLength(f *testing.F) {
	f.Add(`{"type":"assistant","message":{"content":[{"type":"text","text":"a\nb"},{"type":"tool_result","is_error":true,"content":[1]}]}}`)
	f.Add(`{"type":"item.completed","item":{"type":"agent_message","text":"a\nb","changes":[{}]}}` + "\n" + `{"type":"turn.failed"}`)
	f.Add(strings.Repeat(`{"type":"result","is_error":true,"permission_denials":[{}]}`+"\n", 2) + strings.Repeat("é", maxLogLineBytes))
	f.Fuzz(func(t *testing.T, printed string) {
		for _, reader := range []func([]byte) outputEvent{parseClaudeEvent, parseCodexEvent, nil} {
			results := 0
			out := newOutputCollector(reader, &progressLog{printLine: func(line string) {
				if len(line) > maxLogLineBytes || strings.Contains(line, "\n") {
					t.Errorf("logged %q; expected one line within maxLogLineBytes", line)
				}
			}}, func() { results++ })
			_, _ = io.WriteString(&out.stdout, printed)
			if out.flushLines(); results > 1 || len(out.result.errorMessage) > maxErrorBytes {
				t.Errorf("%d results, error message %q; expected at most 1, within maxErrorBytes", results, out.result.errorMessage)
			}
		}
	})
}
