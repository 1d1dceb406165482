package secrets

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/afk/afk/bot/text"
)

// multiMatcher searches for many strings in one pass, at a cost independent of
// their number. Patterns are keyed by their first eight bytes.
type multiMatcher struct {
	bloomFilter [1 << 10]uint64 // one bit per key hash; avoids most map lookups
	patterns    map[uint64][]searchPattern
}

type searchPattern struct {
	text    string
	encoded bool // adjacent base64 characters also encode part of the secret
}

func readPrefixKey(s string) uint64 { return binary.LittleEndian.Uint64([]byte(s[:minSecretBytes])) }

func locateFilterBit(key uint64) (word, bit uint64) {
	hash := key * 0x9e3779b97f4a7c15 >> 48
	return hash >> 6, 1 << (hash & 63)
}

func (m *multiMatcher) addPattern(pattern searchPattern) {
	if len(pattern.text) < minSecretBytes {
		return
	}
	if m.patterns == nil {
		m.patterns = map[uint64][]searchPattern{}
	}
	if key := readPrefixKey(pattern.text); !slices.Contains(m.patterns[key], pattern) {
		word, bit := locateFilterBit(key)
		m.bloomFilter[word] |= bit
		m.patterns[key] = append(m.patterns[key], pattern)
	}
}

// findSpans returns the spans of s that match a pattern, merging overlaps.
func (m *multiMatcher) findSpans(s string) (found []span) {
	for i := 0; i+minSecretBytes <= len(s); i++ {
		key := readPrefixKey(s[i:])
		if word, bit := locateFilterBit(key); m.bloomFilter[word]&bit == 0 {
			continue
		}
		for _, pattern := range m.patterns[key] {
			if strings.HasPrefix(s[i:], pattern.text) {
				found = appendMergedSpan(found, s, span{i, i + len(pattern.text)}, pattern.encoded)
			}
		}
	}
	return found
}

func appendMergedSpan(found []span, s string, sp span, encoded bool) []span {
	offset := 0
	if len(found) > 0 {
		offset = found[len(found)-1].end
	}
	if sp.end <= offset {
		return found
	}
	for encoded && sp.start > offset && isBase64Char(s[sp.start-1]) {
		sp.start--
	}
	for encoded && sp.end < len(s) && (isBase64Char(s[sp.end]) || s[sp.end] == '=') {
		sp.end++
	}
	if sp.start < offset {
		found[len(found)-1].end = sp.end
		return found
	}
	return append(found, sp)
}

func isBase64Char(c byte) bool {
	return text.IsAlphanumeric(rune(c)) || strings.IndexByte("+/-_", c) >= 0
}
