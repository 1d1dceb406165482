// Package text has string utilities: decoding, truncation, matching and removal of invisible characters.
package text

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NoMoreTasksSentinel is the last output line of a run with no remaining work. Only afk may print it.
const NoMoreTasksSentinel = "<promise>NO MORE TASKS</promise>"

// Ellipsis marks truncated text.
const Ellipsis = "…"

// CollapseWhitespace joins the words of s with single spaces and removes invisible
// characters. Escaped mentions remain escaped.
func CollapseWhitespace(s string) string {
	return strings.Join(strings.Fields(StripInvisibleKeepingEscapes(s)), " ")
}

// Truncate shortens s at a rune boundary to at most maxBytes, including the ellipsis.
func Truncate(s string, maxBytes int) string {
	if len(s) <= maxBytes {
		return s
	}
	end, suffix := maxBytes-len(Ellipsis), Ellipsis
	if end < 0 {
		end, suffix = max(maxBytes, 0), ""
	}
	for end > 0 && !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end] + suffix
}

// DecodeFile decodes UTF-8, or UTF-16 with a byte order mark, with any line
// endings. The result contains no byte order mark and no CR.
func DecodeFile(b []byte) (string, error) {
	b, err := io.ReadAll(NewUTF8Reader(bytes.NewReader(b)))
	switch {
	case err != nil:
		return "", fmt.Errorf("cannot decode the file as text; save it as UTF-8: %w", err)
	case bytes.IndexByte(b, 0) >= 0:
		return "", errors.New("the file contains NUL bytes, so it is binary or has an unsupported encoding; save it as UTF-8 text")
	}
	s := NormalizeNewlines(string(b))
	for i, line := range strings.Split(s, "\n") {
		if !utf8.ValidString(line) {
			return "", fmt.Errorf("line %d is not valid UTF-8; save it as UTF-8 text", i+1)
		}
	}
	return s, nil
}

// NewUTF8Reader skips a byte order mark in r and, if it indicates UTF-16, converts to UTF-8.
func NewUTF8Reader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// NormalizeNewlines converts CRLF and CR to LF.
func NormalizeNewlines(s string) string {
	return strings.ReplaceAll(strings.ReplaceAll(s, "\r\n", "\n"), "\r", "\n")
}

// NewLazyRegexp returns a function that compiles expr on first use, to reduce startup time.
//
//go:noinline
func NewLazyRegexp(expr string) func() *regexp.Regexp { // inlining would duplicate three closures per call site
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
}

// ContainsWord reports whether word is an item of the space-separated list.
func ContainsWord(word, list string) bool {
	for item := range strings.SplitSeq(list, " ") {
		if item == word {
			return word != ""
		}
	}
	return false
}

// MatchesAny reports whether name matches one of patterns. A trailing * matches any suffix.
func MatchesAny(name string, patterns []string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		prefix, hasWildcard := strings.CutSuffix(pattern, "*")
		return name == pattern || hasWildcard && strings.HasPrefix(name, prefix)
	})
}
