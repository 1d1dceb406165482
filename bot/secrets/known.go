// Package secrets finds and redacts secrets: the job's credentials by value, and
// others by gitleaks' rules. It also redacts personal data. It does no I/O.
package secrets

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/afk/afk/bot/text"
)

const (
	redactionMask = "***"
	// minSecretBytes excludes values short enough to occur in ordinary text.
	minSecretBytes = 8
	// windowBytes is the substring length matched in line-wrapped encodings.
	windowBytes = 16
)

// Registry holds the job's known secret values. The zero value is empty and
// safe for concurrent use.
type Registry struct {
	mu      sync.RWMutex
	values  []string
	matcher multiMatcher
}

// Add registers values and their base64, hex, URL-encoded and quoted forms. Each line
// of a key is also registered separately. Values under eight bytes are ignored.
func (r *Registry) Add(values ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, value := range values {
		value = strings.TrimSpace(value)
		if len(value) < minSecretBytes || slices.Contains(r.values, value) {
			continue
		}
		r.values = append(r.values, value)
		r.addAllForms(value)
		lines := strings.Split(strings.ReplaceAll(value, `\n`, "\n"), "\n")
		for _, line := range lines {
			if line = strings.TrimSpace(line); len(lines) == 1 || keyMaterialPattern().MatchString(line) {
				r.addAllForms(line)
				r.addEncodedWindows(line)
			}
		}
	}
}

// keyMaterialPattern excludes lines common to all keys, such as the PEM header.
var keyMaterialPattern = text.NewLazyRegexp(`^[\w+/=.][\w+/=.-]{15,}$`)

func (r *Registry) addAllForms(value string) {
	for _, form := range ListEscapedForms(value) {
		r.matcher.addPattern(searchPattern{text: form})
	}
	r.addEncodedForms(value)
}

func (r *Registry) addEncodedWindows(value string) {
	for offset := 0; offset+windowBytes < len(value); offset += windowBytes / 2 {
		r.addEncodedForms(value[offset : offset+windowBytes])
	}
	r.addEncodedForms(value[max(len(value)-windowBytes, 0):])
}

func (r *Registry) addEncodedForms(value string) {
	digits := hex.EncodeToString([]byte(value))
	for _, form := range append(ListBase64Forms(value), digits, strings.ToUpper(digits)) {
		r.matcher.addPattern(searchPattern{text: form, encoded: true})
	}
}

var credentialNamePattern = text.NewLazyRegexp(`(?i)(?:TOKEN|SECRET|PASSWORD|(?:API|ACCESS|PRIVATE|SECRET)[_-]?KEY)$`)

// FindEnvCredentials returns the values of variables with credential names, such as NPM_TOKEN.
// It skips values shorter than windowBytes, such as a test database's password.
func FindEnvCredentials(environ []string) (values []string) {
	for _, entry := range environ {
		if name, value, _ := strings.Cut(entry, "="); len(value) >= windowBytes && credentialNamePattern().MatchString(name) {
			values = append(values, value)
		}
	}
	return values
}

// Redact replaces each known secret in s with "***". A nil Registry has no secrets.
func (r *Registry) Redact(s string) string { return redactRawAndPrintable(s, r.findSpans) }

func (r *Registry) findSpans(s string) []span {
	if r == nil {
		return nil
	}
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.matcher.findSpans(s)
}

// span is a range of bytes.
type span struct{ start, end int }

func (sp span) sliceText(s string) string { return s[sp.start:sp.end] }

// redactRawAndPrintable also masks a secret split by terminal escapes or invisible
// characters, because removing those for display would reassemble it.
func redactRawAndPrintable(s string, find func(string) []span) string {
	s = maskSpans(s, find(s))
	if printable := text.StripInvisible(s); printable != s {
		if spans := find(printable); len(spans) > 0 {
			return maskSpans(printable, spans)
		}
	}
	return s
}

// maskSpans replaces spans, which may overlap, with redactionMask.
func maskSpans(s string, spans []span) string {
	if len(spans) == 0 {
		return s
	}
	slices.SortFunc(spans, func(a, b span) int { return a.start - b.start })
	var out strings.Builder
	offset := 0
	for i, r := range spans {
		if i == 0 || r.start > offset {
			out.WriteString(s[offset:r.start] + redactionMask)
		}
		offset = max(offset, r.end)
	}
	return out.String() + s[offset:]
}

// ListEscapedForms returns value and its URL-escaped, Go-quoted and JSON-quoted forms.
func ListEscapedForms(value string) []string {
	query, inGo := url.QueryEscape(value), strconv.Quote(value)
	inJSON, _ := json.Marshal(value) // a string always encodes
	return []string{
		value, query, strings.ReplaceAll(query, "+", "%20"), url.PathEscape(value), url.User(value).String(),
		inGo[1 : len(inGo)-1], string(inJSON[1 : len(inJSON)-1]),
	}
}

// ListBase64Forms returns the base64 encodings of value at each of the three byte
// alignments it can have inside a longer input, such as user:password.
func ListBase64Forms(value string) (forms []string) {
	for shift := range 3 {
		// Keep only the 6-bit characters that depend on value alone.
		from, to := (shift*8+5)/6, (shift+len(value))*8/6
		shifted := append(make([]byte, shift), value...)
		forms = append(forms, base64.StdEncoding.EncodeToString(shifted)[from:to], base64.URLEncoding.EncodeToString(shifted)[from:to])
	}
	return forms
}
