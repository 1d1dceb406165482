package sanitize

import (
	"cmp"
	"strings"

	"github.com/yuin/goldmark/v2/util"

	"github.com/afk/afk/bot/text"
)

// linePosition is where a line is rendered, which determines how pipes are escaped.
type linePosition int

const (
	inParagraph linePosition = iota
	inTableRow               // of a table in the untrusted text
	inTableCell              // of a table that afk generates
)

var (
	backtickRunPattern    = text.NewLazyRegexp("`+")
	blockStartPattern     = text.NewLazyRegexp(`^(?:#{1,6}(?:\s|$)|>|[-+*](?:\s|$)|[-=_*\s]+$|~~~|\$\$)`)
	itemNumberPattern     = text.NewLazyRegexp(`^(\d+)([.)](?:\s|$))`)
	webURLPattern         = text.NewLazyRegexp(`https?://[^\s<]+`)
	safeLinkTargetPattern = text.NewLazyRegexp(`^https?://[\w./:%?=&+~#-]+\)`)
	entitySuffixPattern   = text.NewLazyRegexp(`^#?\w+;`)
)

// escapeInline rewrites one line. It escapes every backtick outside the code spans
// that it emits, so all parsers agree on the span boundaries.
func escapeInline(line string, position linePosition) string {
	var out strings.Builder
	offset := 0
	for _, at := range findCodeSpans(line) {
		plainText := escapePlainText(line[offset:at.start], position)
		if endsWithURL(plainText) || plainText == "" && offset > 0 {
			plainText += " " // separates the opening backtick from the preceding token
		}
		out.WriteString(plainText)
		out.WriteString(cmp.Or(escapeCodeSpan(at.sliceText(line), position), " ")) // an empty span must not concatenate the adjacent text
		offset = at.end
	}
	out.WriteString(escapePlainText(line[offset:], position))
	return strings.TrimSpace(out.String())
}

func endsWithURL(s string) bool {
	last := strings.ToLower(s[strings.LastIndexAny(s, " \t")+1:])
	return strings.Contains(last, "://") || strings.Contains(last, "www.")
}

// findCodeSpans pairs each run of backticks with the next run of the same length.
func findCodeSpans(line string) []span {
	runs := backtickRunPattern().FindAllStringIndex(line, -1)
	closer, seen := make([]int, len(runs)), map[int]int{}
	for i := len(runs) - 1; i >= 0; i-- {
		length := runs[i][1] - runs[i][0]
		closer[i], seen[length] = seen[length], i
	}
	var spans []span
	for i := 0; i < len(runs); i++ {
		if start := runs[i][0]; closer[i] > 0 && !strings.HasSuffix(line[:start], `\`) {
			i = closer[i]
			spans = append(spans, span{start, runs[i][1]})
		}
	}
	return spans
}

func escapeCodeSpan(source string, position linePosition) string {
	code := strings.Trim(source, "`")
	switch position {
	case inTableRow:
		return formatTableCellCode(strings.ReplaceAll(code, `\|`, "|"))
	case inTableCell:
		return formatTableCellCode(code)
	}
	return formatCodeSpan(code)
}

// formatTableCellCode places pipes between code spans. Inside a span, a pipe either
// ends the table cell or, if escaped, displays its backslash outside a table.
func formatTableCellCode(code string) string {
	parts := strings.Split(code, "|")
	for i, part := range parts {
		parts[i] = formatCodeSpan(part)
		if i > 0 && strings.HasPrefix(part, " ") {
			parts[i] = " " + parts[i]
		}
		if i < len(parts)-1 && strings.HasSuffix(part, " ") {
			parts[i] += " "
		}
	}
	return strings.Join(parts, `\|`)
}

func formatCodeSpan(code string) string {
	if code = strings.TrimSpace(code); code == "" {
		return ""
	}
	if code[0] == '`' || code[len(code)-1] == '`' {
		code = " " + code + " "
	}
	quote := strings.Repeat("`", countLongestBacktickRun(code)+1)
	return quote + code + quote
}

// ChooseCodeFence returns a code fence that no text in s can close.
func ChooseCodeFence(s string) string {
	return strings.Repeat("`", max(3, countLongestBacktickRun(s)+1))
}

func countLongestBacktickRun(s string) int {
	longest, run := 0, 0
	for i := range len(s) {
		if run++; s[i] != '`' {
			run = 0
		}
		longest = max(longest, run)
	}
	return longest
}

// escapePlainText escapes s in one pass, so that no escape can cancel another.
func escapePlainText(s string, position linePosition) string {
	s = webURLPattern().ReplaceAllStringFunc(s, func(url string) string { return strings.ReplaceAll(url, "/@", "/%40") })
	var out strings.Builder
	for i := 0; i < len(s); i++ {
		c, rest := s[i], s[i+1:]
		escaped := c == '\\' && rest != "" && util.IsPunct(rest[0])
		if escaped {
			i++
			c, rest = s[i], s[i+1:]
		}
		switch {
		case c == '<': // a backslash could become the end of a bare URL
			out.WriteString("&lt;")
		case c == '&' && entitySuffixPattern().MatchString(rest):
			out.WriteString("&amp;")
		case escaped || startsUnsafeSyntax(s[:i], c, rest) || c == '|' && position == inTableCell:
			out.WriteByte('\\')
			out.WriteByte(c)
		default:
			out.WriteByte(c)
		}
		if c == '[' && strings.HasPrefix(strings.TrimPrefix(rest, `\`), "!") {
			out.WriteString(text.ZeroWidthSpace) // [!NOTE] would be an alert, escaped or not
		}
	}
	return escapeMentions(out.String())
}

// startsUnsafeSyntax reports whether c would start code, an image, a definition, or
// a link whose target is an issue or is not a simple HTTP URL.
func startsUnsafeSyntax(before string, c byte, rest string) bool {
	switch c {
	case '`':
		return true
	case '\\':
		return rest == ""
	case '[':
		return strings.HasSuffix(before, "!")
	case ':':
		return strings.HasSuffix(before, "]")
	case '(':
		if !strings.HasSuffix(before, "]") {
			return false
		}
		target := safeLinkTargetPattern().FindString(rest)
		return target == "" || issueRefPattern().MatchString(target)
	}
	return false
}

// escapeBlockStart prevents line from starting a heading, list, quote or fence.
func escapeBlockStart(line string) string {
	if blockStartPattern().MatchString(line) {
		return `\` + line
	}
	return itemNumberPattern().ReplaceAllString(line, `$1\$2`)
}
