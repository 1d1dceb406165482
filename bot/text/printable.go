package text

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	escapeChar             = '\x1b'
	zeroWidthNonJoiner     = '\u200c'
	zeroWidthJoiner        = '\u200d'
	textVariationSelector  = '\ufe0e'
	emojiVariationSelector = '\ufe0f'
	combiningKeycap        = '\u20e3'
	blackFlagEmoji         = '\U0001f3f4'
)

// flagTagSequences follow blackFlagEmoji to form the flags of England, Scotland and
// Wales, the only legitimate use of Unicode tag characters.
var flagTagSequences = [...]string{
	"\U000e0067\U000e0062\U000e0065\U000e006e\U000e0067\U000e007f",
	"\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
	"\U000e0067\U000e0062\U000e0077\U000e006c\U000e0073\U000e007f",
}

// StripInvisible returns s as valid UTF-8 without terminal escapes and invisible characters.
// It preserves tabs, line endings, and characters that affect how an emoji or word renders.
func StripInvisible(s string) string {
	if isPrintableASCII(s) {
		return s
	}
	var out strings.Builder
	out.Grow(len(s))
	var last rune
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		s = s[size:]
		switch {
		case r == escapeChar:
			s = s[measureEscapeSequence(s):]
			continue
		case r == '\u2028' || r == '\u2029' || r == '\u0085' || r == '\v':
			r = ' '
		case IsInvisible(r) && !affectsRendering(last, r, s):
			continue
		}
		out.WriteRune(r)
		last = r
		if r == blackFlagEmoji {
			tags := findLeadingFlagTags(s)
			out.WriteString(tags)
			s = s[len(tags):]
		}
	}
	return out.String()
}

func isPrintableASCII(s string) bool {
	for i := range len(s) {
		if c := s[i]; c-' ' > '~'-' ' && c != '\n' && c != '\t' {
			return false
		}
	}
	return true
}

// IsInvisible reports whether r is a control or formatting character other than a tab or line ending.
func IsInvisible(r rune) bool {
	if r < utf8.RuneSelf {
		return r < ' ' && r != '\n' && r != '\r' && r != '\t' || r == '\x7f'
	}
	return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) &&
		!unicode.Is(unicode.Prepended_Concatenation_Mark, r)
}

// affectsRendering reports whether the invisible rune r changes how adjacent runes render.
func affectsRendering(last, r rune, rest string) bool {
	next, _ := utf8.DecodeRuneInString(rest)
	switch r {
	case zeroWidthJoiner, zeroWidthNonJoiner:
		return (isVisibleNonASCII(last) || last == emojiVariationSelector) && rest != "" && isVisibleNonASCII(next)
	case textVariationSelector, emojiVariationSelector:
		return isVisibleNonASCII(last) && (unicode.IsSymbol(last) || unicode.IsPunct(last) || last == 'ℹ') ||
			next == combiningKeycap && strings.ContainsRune("#*0123456789", last)
	}
	return false
}

func isVisibleNonASCII(r rune) bool {
	return r >= utf8.RuneSelf && !IsInvisible(r) && !unicode.IsSpace(r)
}

func findLeadingFlagTags(s string) string {
	for _, tags := range flagTagSequences {
		if strings.HasPrefix(s, tags) {
			return tags
		}
	}
	return ""
}

// measureEscapeSequence returns the length of the terminal sequence at the start of s, which follows an ESC.
func measureEscapeSequence(s string) int {
	switch {
	case strings.HasPrefix(s, "["):
		n := 1
		for n < len(s) && ' ' <= s[n] && s[n] < '@' {
			n++
		}
		if n < len(s) && '@' <= s[n] && s[n] <= '~' {
			n++
		}
		return n
	case strings.HasPrefix(s, "]"):
		return max(strings.IndexAny(s, "\a\x1b\n"), 0)
	case strings.HasPrefix(s, `\`):
		return 1
	case strings.HasPrefix(s, "(B"):
		return 2
	}
	return 0
}

// ZeroWidthSpace splits a word for GitHub's parser without visibly changing it.
const ZeroWidthSpace = "\u200b"

// StripInvisibleKeepingEscapes is StripInvisible, but preserves the ZeroWidthSpace of an escaped mention.
func StripInvisibleKeepingEscapes(s string) string {
	parts := strings.Split(s, "@"+ZeroWidthSpace)
	for i, part := range parts {
		parts[i] = StripInvisible(part)
	}
	return strings.Join(parts, "@"+ZeroWidthSpace)
}

// IsAlphanumeric reports whether r is an ASCII letter or digit.
func IsAlphanumeric(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}
