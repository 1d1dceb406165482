// Package sanitize neutralizes untrusted text: StripHiddenContent for agent input, and
// the Escape and Format functions for published output. It does no I/O.
//
// Truncate text before escaping it, never after: a truncated code span is not code.
package sanitize

import (
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/yuin/goldmark/v2/ast"
	"github.com/yuin/goldmark/v2/parser"

	"github.com/afk/afk/bot/text"
)

// getBlockParser returns a parser that treats HTML and link definitions as text.
var getBlockParser = sync.OnceValue(func() parser.Parser { return newParser() })

// EscapeMarkdown rewrites untrusted Markdown so that it keeps its lists, quotes, tables,
// links and code, but cannot mention anyone, close an issue, load an image, emit
// HTML, forge afk's markers or headings, or affect the text around it.
//
// The result is a sequence of blocks: surround it with blank lines.
func EscapeMarkdown(markdown string) string {
	s := escapeCommitDirectives(escapeReservedMarkers(text.StripInvisible(text.NormalizeNewlines(text.Truncate(markdown, maxMarkdownBytes)))))
	if truncateAtComplexityLimit(s) != s {
		return FormatCodeBlock(s, "")
	}
	// Re-serializing the blocks in canonical form prevents differences between
	// GitHub's parser and goldmark.
	source := []byte(s)
	return escapeLeadingRef(escapeClosingKeywords(escapeChildBlocks(getBlockParser().Parse(source), source)))
}

// EscapeMarkdownLine is EscapeMarkdown for a single line, which may be a table cell.
func EscapeMarkdownLine(s string) string {
	s = escapeCommitDirectives(escapeReservedMarkers(text.CollapseWhitespace(text.Truncate(s, maxMarkdownBytes))))
	return escapeLeadingRef(escapeClosingKeywords(escapeBlockStart(escapeInline(s, inTableCell))))
}

// FormatInlineCode formats s as single-line code, which may be a table cell.
func FormatInlineCode(s string) string {
	return escapeClosingKeywords(formatTableCellCode(escapeCommitDirectives(escapeReservedMarkers(text.CollapseWhitespace(s)))))
}

// FormatCodeBlock formats s as a fenced code block in language lang.
func FormatCodeBlock(s, lang string) string {
	return escapeClosingKeywords(formatVerbatimBlock(s, lang))
}

// FormatPatch formats s as a diff block that can still be applied. It does not escape
// closing keywords, so use it only in comments, where they have no effect.
func FormatPatch(s string) string { return formatVerbatimBlock(s, "diff") }

func formatVerbatimBlock(s, lang string) string {
	lines := strings.Split(text.StripInvisible(s), "\r\n")
	for i, line := range lines {
		lines[i] = text.NormalizeNewlines(line)
	}
	return wrapInFence(escapeReservedMarkers(strings.Join(lines, "\r\n")), lang)
}

var (
	languagePattern = text.NewLazyRegexp(`^[A-Za-z][\w+.-]{0,31}$`)
	// GitHub renders or executes these languages instead of displaying the source.
	renderedLanguagePattern = text.NewLazyRegexp(`(?i)^(?:mermaid|math|geojson|topojson|stl|suggestion)`)
)

func wrapInFence(code, lang string) string {
	if !languagePattern().MatchString(lang) || renderedLanguagePattern().MatchString(lang) {
		lang = ""
	}
	delimiter := ChooseCodeFence(code)
	return delimiter + lang + "\n" + strings.TrimSuffix(code, "\n") + "\n" + delimiter
}

func escapeChildBlocks(parent ast.Node, source []byte) string {
	var out strings.Builder
	var last ast.Node
	for n := range parent.Children() {
		block := escapeBlock(n, source)
		if block == "" {
			continue
		}
		if last != nil {
			out.WriteString(chooseBlockSeparator(last, n))
		}
		out.WriteString(block)
		last = n
	}
	return out.String()
}

// chooseBlockSeparator returns a blank line, or one newline before a nested list in a tight list.
func chooseBlockSeparator(last, next ast.Node) string {
	outer, isNested := last.Parent().Parent().(*ast.List)
	if list, ok := next.(*ast.List); ok && isNested && outer.IsTight && ast.IsParagraph(last) && (!list.IsOrdered() || list.Start == 1) {
		return "\n"
	}
	return "\n\n"
}

func escapeBlock(n ast.Node, source []byte) string {
	switch n := n.(type) {
	case *ast.CodeBlock:
		language, _, _ := strings.Cut(n.Info.Str(source), " ")
		return wrapInFence(n.Value.Str(source), language)
	case *ast.Blockquote:
		return indentLines(escapeChildBlocks(n, source), "> ", "> ")
	case *ast.List:
		return escapeList(n, source)
	case *ast.Heading:
		if title := strings.Trim(strings.Join(listBlockLines(n, source), " "), "* "); title != "" {
			return escapeBlockStart("**" + escapeInline(title, inTableCell) + "**")
		}
		return ""
	}
	return escapeParagraph(listBlockLines(n, source))
}

func escapeList(list *ast.List, source []byte) string {
	const maxItemNumber = 999_999_999 // CommonMark allows at most nine digits
	var items []string
	for n := range list.Children() {
		marker := "- "
		if list.IsOrdered() {
			marker = strconv.Itoa(min(list.Start+len(items), maxItemNumber)) + ". "
		}
		if item := indentLines(escapeChildBlocks(n, source), marker, strings.Repeat(" ", len(marker))); item != "" {
			items = append(items, item)
		}
	}
	if list.IsTight {
		return strings.Join(items, "\n")
	}
	return strings.Join(items, "\n\n")
}

func escapeParagraph(lines []string) string {
	lines = slices.DeleteFunc(lines, func(line string) bool { return line == "" })
	position := inParagraph
	if slices.ContainsFunc(lines, tableDelimiterPattern().MatchString) {
		position = inTableRow
	}
	for i, line := range lines {
		lines[i] = escapeBlockStart(escapeInline(line, position))
	}
	return strings.Join(lines, "\n")
}

func indentLines(block, first, rest string) string {
	var out strings.Builder
	for line := range strings.Lines(block) {
		if line == "\n" {
			first = strings.TrimSpace(first)
		}
		out.WriteString(first + line)
		first = rest
	}
	return out.String()
}
