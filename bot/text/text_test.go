package text

import (
	"flag"
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	// Defaults, which the command line still overrides.
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "3000")
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

func TestBodyTooLong(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, limit := rapid.String().Draw(t, "s"), rapid.IntRange(-1, 20).Draw(t, "limit")
		got := Truncate(s, limit)
		if len(got) > max(limit, 0) || !utf8.ValidString(got) || len(s) <= limit && got != s {
			t.Fatalf("Truncate(%q, %d) = %q; expected valid UTF-8 within the limit, unchanged if it fits", s, limit, got)
		}
	})
	for input, expected := range map[string]string{"日本語です": "日…", "123456789": "12345…"} {
		if got := Truncate(input, 8); got != expected {
			t.Errorf("Truncate(%q, 8) = %q; expected %q", input, got, expected)
		}
	}
}

func TestCollapseWhitespace(t *testing.T) {
	if got := CollapseWhitespace(" a\r\n\tb\u2028c\u200b\x1b[31m d\x00 "); got != "a b c d" {
		t.Errorf("CollapseWhitespace() = %q; expected %q", got, "a b c d")
	}
}

func TestDecodeFile(t *testing.T) {
	for _, data := range []string{"é\nb", "\ufeffé\r\nb", "é\rb", "\xff\xfe\xe9\x00\r\x00\n\x00b\x00", "\xfe\xff\x00\xe9\x00\n\x00b"} {
		if got, err := DecodeFile([]byte(data)); got != "é\nb" || err != nil {
			t.Errorf("DecodeFile(%q) = %q, %v; expected lines é and b", data, got, err)
		}
	}
	for data, cause := range map[string]string{"\x89PNG\x00": "NUL", "a\x00b\x00": "NUL", "ok\ncaf\xe9": "line 2", "\ufeffcaf\xe9!": "line 1"} {
		if _, err := DecodeFile([]byte(data)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("DecodeFile(%q) error = %v; expected it to contain %q", data, err, cause)
		}
	}
}

func FuzzDecodeFile(f *testing.F) {
	for _, data := range []string{"a\r\nb\r", "\ufeffa", "\xff\xfea\x00", "\xfe\xff\x00a\xd8", "\xff", "a\x00"} {
		f.Add([]byte(data))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if s, err := DecodeFile(data); err == nil && (!utf8.ValidString(s) || strings.ContainsAny(s, "\r\x00")) {
			t.Errorf("DecodeFile(%q) = %q; expected valid UTF-8 without CR or NUL", data, s)
		}
	})
}
