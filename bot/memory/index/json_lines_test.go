package index

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func encodeExport(episodes ...Episode) string {
	var out strings.Builder
	for _, e := range episodes {
		fmt.Fprintf(&out, "%s\n", requireValue(json.Marshal(e)))
	}
	return out.String()
}

func TestReadExportAcceptsEncodingsAndLineEndings(t *testing.T) {
	expected := append(generateEpisodes(2), Episode{ID: "é", Text: "請求書 🧾"})
	clean := encodeExport(expected...)
	for name, file := range map[string]string{
		"clean":            clean,
		"joined BOM files": "\uFEFF" + encodeExport(expected[0]) + "\uFEFF" + encodeExport(expected[1:]...),
		"CRLF and blanks":  strings.ReplaceAll(clean, "\n", " \r\n\t\r\n"),
		"no last newline":  strings.TrimSpace(clean),
		"UTF-16LE":         requireValue(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)),
		"UTF-16BE":         requireValue(unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(clean)),
	} {
		if got, err := ReadExport(strings.NewReader(file)); err != nil || !reflect.DeepEqual(got, expected) {
			t.Errorf("ReadExport(%s) = %q, %v; expected %q", name, joinIDs(got), err, joinIDs(expected))
		}
	}
}

func TestReadExportReportsLineNumberAndCause(t *testing.T) {
	for line, expected := range map[string]string{
		`{"id":"b"`:                       "unexpected end of JSON input: write one JSON object per line",
		`[{"id":"b"}]`:                    "unexpected JSON array",
		`{"text":"b"}`:                    `"id" is required`,
		`{"id":"b","files":"x.go"}`:       `"files" cannot be a JSON string`,
		`{"id":"b","time":"01/02/2026"}`:  `"time" is "01/02/2026": write it like`,
		"{\"id\":\"caf\xe9\"}":            "not UTF-8",
		strings.Repeat("x", maxLineBytes): "longer than 1 MiB",
	} {
		_, err := ReadExport(strings.NewReader(`{"id":"a"}` + "\n\n" + line + "\n"))
		assertErrorContains(t, err, "line 3: "+expected)
	}
}

func TestReadExportRejectsOversizedFile(t *testing.T) {
	blank, lines := strings.Repeat(" ", maxLineBytes/16-1)+"\n", []io.Reader{strings.NewReader(`{"id":"a"}`)}
	for range maxExportBytes / len(blank) {
		lines = append(lines, strings.NewReader(blank))
	}
	_, err := ReadExport(io.MultiReader(lines...))
	assertErrorContains(t, err, "larger than 256 MiB")
}

func TestReplayStreamsSameResultsAsSearch(t *testing.T) {
	in, steps := io.Pipe()
	replies, out := io.Pipe()
	go func() { out.CloseWithError(Replay(in, out)) }()
	defer steps.Close()
	lines, files, answered := bufio.NewReader(replies), mapFiles{}, 0
	for _, e := range generateEpisodes(60) {
		step := strings.TrimPrefix(encodeExport(e), "{")
		fmt.Fprint(steps, `{"op":"query","k":3,`+step)
		var got []string
		if reply := requireValue(lines.ReadBytes('\n')); json.Unmarshal(reply, &got) != nil || got == nil {
			t.Fatalf("reply = %s; expected a JSON array", reply)
		}
		m := requireValue(Open(files))
		if expected := joinIDs(requireValue(m.Search(Query{Text: e.Text, Task: e.Task, Now: e.Time, Limit: 3}))); strings.Join(got, " ") != expected {
			t.Fatalf("Replay() = %q; expected the Search result %q", got, expected)
		}
		answered += min(len(got), 1)
		fmt.Fprint(steps, `{"op":"add",`+step)
		files.applyChanges(requireValue(m.Put(e)))
	}
	if answered < 20 {
		t.Errorf("%d queries had results; expected at least 20", answered)
	}
}

func TestReplayRejectsInvalidOperations(t *testing.T) {
	for line, expected := range map[string]string{
		`{"op":"drop"}`:          `"op" is "drop"`,
		`{"op":"add"}`:           `"id" is required`,
		`{"op":"add","id":"a"}`:  `duplicate id "a"`,
		`{"op":"query","k":"5"}`: `"k" cannot be a JSON string`,
	} {
		assertErrorContains(t, Replay(strings.NewReader(`{"op":"add","id":"a"}`+"\n"+line), io.Discard), "line 2: "+expected)
	}
}

func FuzzReadExport(f *testing.F) {
	f.Add([]byte(`{"id":"a","time":"2026-01-01T00:00:00+01:00","text":" x\r\n","files":["a",""],"reward":1}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		episodes, err := ReadExport(bytes.NewReader(data))
		if err != nil {
			return
		}
		if again := requireValue(ReadExport(strings.NewReader(encodeExport(episodes...)))); !reflect.DeepEqual(again, episodes) {
			t.Errorf("round trip = %+v; expected %+v", again, episodes)
		}
	})
}

func FuzzReplay(f *testing.F) {
	f.Add([]byte(`{"op":"add","id":"a","text":"tax","files":["tax.go"]}` + "\n" + `{"op":"query","text":"tax","k":5}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		var out bytes.Buffer
		_ = Replay(bytes.NewReader(data), &out) // replies before an invalid line must also be valid
		for line := range bytes.Lines(out.Bytes()) {
			if line[0] != '[' || !json.Valid(line) {
				t.Errorf("reply = %q; expected a JSON array", line)
			}
		}
	})
}
