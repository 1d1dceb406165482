package sanitize

import (
	"cmp"
	"slices"
	"strings"

	"github.com/yuin/goldmark/v2/ast"
	"github.com/yuin/goldmark/v2/parser"
	"github.com/yuin/goldmark/v2/util"

	"github.com/afk/afk/bot/text"
)

const (
	// maxMarkdownBytes is the longest body that GitHub accepts.
	maxMarkdownBytes = 256 << 10

	// These limits prevent quadratic parsing time.
	maxContainerMarkers = 32     // list and quote markers on one line
	maxIndentColumns    = 200    // column of the last marker
	maxConsecutiveLines = 10_000 // non-blank lines in a row
)

var containerMarkerPattern = text.NewLazyRegexp(`^[ \t]*(?:>|(?:[-+*]|\d{1,9}[.)])[ \t])`)

// truncateAtComplexityLimit returns s up to the first line that exceeds a limit.
func truncateAtComplexityLimit(s string) string {
	end, run := 0, 0
	for line := range strings.Lines(s) {
		if run++; strings.Trim(line, " \t\n") == "" {
			run = 0
		}
		if run > maxConsecutiveLines || exceedsNestingLimit(line) {
			break
		}
		end += len(line)
	}
	return s[:end]
}

func exceedsNestingLimit(line string) bool {
	for markers, column := 0, 0; markers <= maxContainerMarkers && column <= maxIndentColumns; markers++ {
		marker := containerMarkerPattern().FindString(line)
		if marker == "" || len(line) <= maxIndentColumns && strings.Trim(line, "-* \t\n") == "" {
			return false
		}
		column += len(marker) + 3*strings.Count(marker, "\t")
		line = line[len(marker):]
	}
	return true
}

// newParser returns a parser of CommonMark's blocks, except HTML and link definitions, extended by options.
func newParser(options ...parser.Option) parser.Parser {
	return parser.New(append(options, parser.WithDefaultParsers(false), parser.WithBlockParsers(
		util.Prioritized(parser.NewSetextHeadingParser(), 1),
		util.Prioritized(parser.NewThematicBreakParser(), 2),
		util.Prioritized(parser.NewListParser(), 3),
		util.Prioritized(parser.NewListItemParser(), 4),
		util.Prioritized(parser.NewCodeBlockParser(), 5),
		util.Prioritized(parser.NewATXHeadingParser(), 6),
		util.Prioritized(parser.NewFencedCodeBlockParser(), 7),
		util.Prioritized(parser.NewBlockquoteParser(), 8),
		util.Prioritized(parser.NewParagraphParser(), 10),
	))...)
}

var withHTMLBlocks = parser.WithBlockParsers(util.Prioritized(parser.NewHTMLBlockParser(), 9))

// ParseBlocks parses the blocks of source, without inline syntax. Pass it only the output of StripHiddenContent, which limits nesting.
func ParseBlocks(source []byte) ast.Node { return newParser(withHTMLBlocks).Parse(source) }

// listBlockLines returns the lines of n without surrounding whitespace.
func listBlockLines(n ast.Node, source []byte) []string {
	var lines []string
	for _, line := range n.(ast.BlockNode).Source() {
		lines = append(lines, strings.TrimSpace(line.Str(source)))
	}
	return lines
}

var tableDelimiterPattern = text.NewLazyRegexp(`^[\s|:-]*-[\s|:-]*$`)

// span is a range of bytes.
type span struct{ start, end int }

func (sp span) sliceText(s string) string { return s[sp.start:sp.end] }

type textEdit struct {
	span
	replacement string
}

// applyEdits returns s with edits applied. If two overlap, the later one only deletes.
func applyEdits(s string, edits []textEdit) string {
	slices.SortStableFunc(edits, func(a, b textEdit) int { return cmp.Or(a.start-b.start, b.end-a.end) })
	var out strings.Builder
	offset := 0
	for _, e := range edits {
		if e.start >= offset {
			out.WriteString(s[offset:e.start])
			out.WriteString(e.replacement)
		}
		offset = max(offset, e.end)
	}
	out.WriteString(s[offset:])
	return out.String()
}
