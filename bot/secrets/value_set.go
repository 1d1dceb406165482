package secrets

import (
	"strings"
	"sync"

	"github.com/afk/afk/bot/text"
)

// maxSetPatterns bounds a ValueSet's memory, and its cost on values with a common prefix.
const maxSetPatterns = 20_000

// keyLinePattern excludes a key's header and footer, which are not secret.
var keyLinePattern = text.NewLazyRegexp(`^[\w+/=]{8,}$`)

// FindValues returns the secrets that the rules find in a file. It ignores the repository's
// allowlists: they let a secret be committed, which does not make it public.
func (s *Scanner) FindValues(path string, content []byte) (values []string) {
	decoded, isBinary := decodeContent(content)
	if isBinary {
		return nil
	}
	input := newScanInput(path, decoded, func(string) bool { return true })
	for i := range s.rules {
		for _, m := range s.rules[i].findMatches(input) {
			if m.path = ""; !m.isAllowedBy(s.builtInConfig.Allowlists) && !m.isAllowedBy(m.rule.Allowlists) {
				values = append(values, m.secret)
			}
		}
	}
	return values
}

// ValueSet redacts plain copies of secrets, and changes no other byte. Unlike a Registry,
// it ignores encoded copies. The zero value is empty and safe for concurrent use.
type ValueSet struct {
	mu           sync.RWMutex
	matcher      multiMatcher
	patternCount int
}

// Add adds values, and each line of a key, because tools print lines with prefixes. It returns false if the set is full.
func (v *ValueSet) Add(values ...string) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, value := range values {
		forms := []string{value}
		for line := range strings.Lines(strings.NewReplacer(`\n`, "\n", `\r`, "").Replace(value)) {
			if line = strings.TrimSpace(line); keyLinePattern().MatchString(line) {
				forms = append(forms, line)
			}
		}
		for _, form := range forms {
			if len(form) < minSecretBytes || v.containsPattern(form) {
				continue
			}
			if v.patternCount++; v.patternCount > maxSetPatterns {
				return false
			}
			for _, escaped := range ListEscapedForms(form) { // a tool's result may itself be JSON
				v.matcher.addPattern(searchPattern{text: escaped})
			}
		}
	}
	return true
}

func (v *ValueSet) containsPattern(s string) bool {
	spans := v.matcher.findSpans(s)
	return len(spans) == 1 && spans[0] == span{0, len(s)}
}

// IsEmpty reports whether v is nil or has no values.
func (v *ValueSet) IsEmpty() bool {
	if v == nil {
		return true
	}
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.patternCount == 0
}

// Redact replaces each value in s with "***".
func (v *ValueSet) Redact(s string) string {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return maskSpans(s, v.matcher.findSpans(s))
}
