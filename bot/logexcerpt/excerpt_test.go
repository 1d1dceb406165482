package logexcerpt

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func extractExcerpt(maxBytes int, chunks ...string) string {
	e := NewWriter(maxBytes)
	for _, chunk := range chunks {
		_, _ = e.Write([]byte(chunk))
	}
	return e.String()
}

// generatePassingLog returns the output of passing tests, including expected errors.
func generatePassingLog(lines int) string {
	var out strings.Builder
	for i := range lines / 4 {
		fmt.Fprintf(&out, "=== RUN   TestHandlesError/%d\n    x_test.go:9: request %x failed, retrying\n[ERROR] connection %d refused\n--- PASS: TestHandlesError/%[1]d (0.00s)\n", i, i*7919+1<<20, i)
	}
	return out.String()
}

func TestWriterFindsFailureInLongLog(t *testing.T) {
	around := generatePassingLog(20_000)
	for tool, cause := range map[string]string{
		"go test":   "--- FAIL: TestSum (0.00s)\n    sum_test.go:9: got 3, want 4\n",
		"go -v":     "    sum_test.go:9: got 3, want 4\n--- FAIL: TestSum (0.00s)\n",
		"go build":  "# x\n./x.go:3:2: undefined: y\n",
		"panic":     "panic: nil map\n\ngoroutine 1 [running]:\nmain.main()\n",
		"jest":      "  ● sum › adds\n\n    Expected: 4\n    Received: 3\n",
		"vitest":    " FAIL  sum.test.ts > adds\nAssertionError: expected 3 to be 4\n",
		"node:test": "not ok 3 - adds\n  ---\n  expected: 4\n",
		"pytest":    ">       assert add(1, 2) == 4\nE       assert 3 == 4\n",
		"unittest":  "ERROR: test_add (t.T)\nTraceback (most recent call last):\nKeyError: 'a'\n",
		"cargo":     "thread 'adds' panicked at src/lib.rs:3:5:\n  left: 3\n",
		"rustc":     "error[E0308]: mismatched types\n --> src/lib.rs:3:5\n",
		"maven":     "[ERROR] adds(SumTest)  Time elapsed: 0.1 s  <<< FAILURE!\nexpected:<4> but was:<3>\n",
		"tsc":       "src/a.ts(3,5): error TS2322: Type 'string' is wrong.\n",
		"gcc":       "a.c:3:5: error: expected ';'\n",
		"git":       "fatal: not a git repository\n",
		"actions":   "sh: 1: lint: not found\n##[error]Process completed with exit code 127.\n",
	} {
		got := extractExcerpt(2000, around, cause, around, "the end")
		if !strings.Contains(got, cause) || !strings.HasSuffix(got, "the end\n") || len(got) > 2000 {
			t.Errorf("%s: expected the cause and the tail within 2000 bytes; got %d bytes:\n%s", tool, len(got), got)
		}
	}
}

func TestWriterKeepsShortLogComplete(t *testing.T) {
	short := func(s string) string { return extractExcerpt(10_000, s) }
	longLine := strings.Repeat("x", 10_000)
	for input, expected := range map[string]string{
		"": "", "a\n\nb": "a\n\nb", longLine: longLine,
		"\ufeff2025-01-02T03:04:05.1234567Z \x1b[31ma\x1b[0m\r\n10%\r100%\n": "a\n100%\n",
		strings.Repeat("2025-01-02T03:04:05.1234567Z a\n", 1000):             strings.Repeat("a\n", 1000),
	} {
		if got := short(input); got != expected {
			t.Errorf("excerpt of %q = %q; expected %q", input, got, expected)
		}
	}
}

func TestOutputBufferOverrun(t *testing.T) {
	e := NewWriter(1000)
	for _, chunk := range []string{strings.Repeat("x", 1<<20), strings.Repeat("word ", 1<<18), "\n" + generatePassingLog(50_000), "\npanic: found\n"} {
		_, _ = e.Write([]byte(chunk))
	}
	retainedBytes := cap(e.fullLog) + cap(e.partialLine) + cap(e.recentLines.text)
	for _, v := range e.matches {
		retainedBytes += v.size + 16*len(v.countByHash)
	}
	if got := e.String(); retainedBytes > 100_000 || !strings.Contains(got, "panic: found") {
		t.Errorf("retained %d bytes, String() = %q; expected at most 100000 bytes and the panic line", retainedBytes, got)
	}
}

func TestWriterTruncatesOnlyAtWordBoundaries(t *testing.T) {
	const secret = "Q0123456789-0123456789_0123456789/W"
	piece := rapid.SampledFrom([]string{"\n", "\n", " " + secret + " ", "FAIL: a", "error: b", strings.Repeat(secret+" ", 150), strings.Repeat("x", 5000) + secret + " "})
	rapid.Check(t, func(t *rapid.T) {
		log := strings.Join(rapid.SliceOf(piece).Draw(t, "log"), "")
		limit, split := rapid.IntRange(0, 3000).Draw(t, "limit"), rapid.IntRange(0, len(log)).Draw(t, "split")
		got := extractExcerpt(limit, log)
		if len(got) > limit || strings.ContainsAny(strings.ReplaceAll(got, secret, ""), "QW0123456789") {
			t.Fatalf("excerpt = %q (%d bytes); expected at most %d bytes and no partial secret", got, len(got), limit)
		}
		e := NewWriter(limit)
		_, _ = e.Write([]byte(log[:split]))
		_ = e.String()
		_, _ = e.Write([]byte(log[split:]))
		if e.String() != got {
			t.Fatalf("excerpt after two writes = %q; expected %q as after one", e, got)
		}
	})
}

func FuzzWriter(f *testing.F) {
	f.Add(generatePassingLog(40)+"panic: x\r\x1b[", uint8(200))
	f.Fuzz(func(t *testing.T, log string, limit uint8) {
		if got := extractExcerpt(int(limit), log); len(got) > int(limit) {
			t.Fatalf("excerpt has %d bytes; expected at most %d", len(got), limit)
		}
	})
}

func BenchmarkWriter(b *testing.B) {
	for name, log := range map[string]string{
		"errors": generatePassingLog(100_000),
		"quiet":  strings.Repeat("2025-01-02T03:04:05.1234567Z Downloading the next of very many packages from the registry (12 kB)\n", 50_000),
	} {
		b.Run(name, func(b *testing.B) {
			e, chunk := NewWriter(16<<10), []byte(log)
			b.SetBytes(int64(len(chunk)))
			for b.Loop() {
				_, _ = e.Write(chunk)
			}
		})
	}
}
