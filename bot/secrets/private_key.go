package secrets

import (
	"strings"
	"sync"

	"github.com/afk/afk/bot/text"
)

var (
	pemBoundaryPattern = text.NewLazyRegexp(`(?i)-----(BEGIN|END)[ A-Z0-9_-]*PRIVATE KEY(?: BLOCK)?-----\s*$`)
	pemBodyPattern     = text.NewLazyRegexp(`^\s*(?:[A-Za-z0-9+/]{16,}=*|[A-Za-z0-9+/]+=+)\s*$`)
)

// PrivateKeyRedactor masks private keys in line-by-line output, where no rule can
// match a whole key. The zero value is ready to use and safe for concurrent use.
type PrivateKeyRedactor struct {
	mu           sync.Mutex
	openKeyCount int // a count, because two streams may each be printing a key
}

// Redact masks the key lines in s, the next part of the output.
func (r *PrivateKeyRedactor) Redact(s string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.openKeyCount == 0 && !strings.Contains(s, "-----") {
		return s
	}
	lines := strings.Split(s, "\n")
	for i, line := range lines {
		switch boundary := pemBoundaryPattern().FindStringSubmatch(line); {
		case boundary != nil && strings.EqualFold(boundary[1], "BEGIN"):
			r.openKeyCount++
		case boundary != nil:
			r.openKeyCount = max(r.openKeyCount-1, 0)
		case r.openKeyCount > 0 && pemBodyPattern().MatchString(line):
			lines[i] = redactionMask
		}
	}
	return strings.Join(lines, "\n")
}
