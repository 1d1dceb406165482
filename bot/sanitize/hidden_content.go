package sanitize

import (
	"bytes"
	"html"
	"strings"

	"github.com/yuin/goldmark/v2/ast"
	"github.com/yuin/goldmark/v2/parser"
	gtext "github.com/yuin/goldmark/v2/text"
	"github.com/yuin/goldmark/v2/util"

	"github.com/afk/afk/bot/text"
)

// maxUnclosedDelimiters limits unclosed comments, links and code spans. Each one
// makes the parser scan to the end of its paragraph.
const maxUnclosedDelimiters = 500

const truncationNotice = "\n\n[truncated by afk: the content is too long or too deeply nested to parse safely]"

// StripHiddenContent removes the content that GitHub does not display: comments, unknown
// tags, attributes, titles, alt text, unused definitions and invisible characters. In code,
// it removes only invisible characters. Input over 256 KiB or over a complexity limit
// is truncated and ends with truncationNotice.
func StripHiddenContent(markdown string) string {
	normalized := text.NormalizeNewlines(strings.TrimPrefix(markdown, "\ufeff"))
	// Strip invisible characters last: one before a code fence invalidates the fence.
	f := parseDocument(truncateAtComplexityLimit(text.Truncate(normalized, maxMarkdownBytes)))
	f.stripHiddenHTML()
	f.stripUnusedDefinitions()
	f.stripInvisibleEntities()
	visible := text.StripInvisible(applyEdits(f.text, f.edits))
	if f.text != normalized || f.unclosedCount > maxUnclosedDelimiters {
		visible += truncationNotice
	}
	return visible
}

// hiddenContentFilter collects the edits that remove hidden content from text.
type hiddenContentFilter struct {
	text   string
	source []byte
	edits  []textEdit

	htmlOnly, withoutCode []byte // copies of source with, respectively, non-HTML and code blanked
	definitions           []*ast.LinkReferenceDefinition
	definitionLines       []gtext.Segment // the source lines of definitions, in order
	footnotes             []span
	usedLabels            map[string]bool // labels of referenced definitions
	unclosedCount         int
	isTableCache          map[ast.Node]bool // by paragraph
}

func parseDocument(s string) *hiddenContentFilter {
	f := &hiddenContentFilter{text: s, source: []byte(s), withoutCode: []byte(s), htmlOnly: bytes.Repeat([]byte{' '}, len(s)), usedLabels: map[string]bool{}, isTableCache: map[ast.Node]bool{}}
	document := newParser(
		withHTMLBlocks,
		parser.WithParagraphTransformers(util.Prioritized[parser.ParagraphTransformer](trackingTransformer{f}, 1)),
		parser.WithInlineParsers(
			util.Prioritized[parser.InlineParser](trackingParser{parser.NewCodeSpanParser(), f}, 1),
			util.Prioritized[parser.InlineParser](trackingParser{parser.NewLinkParser(), f}, 2),
			util.Prioritized(parser.NewAutoLinkParser(), 3),
			util.Prioritized[parser.InlineParser](trackingParser{parser.NewRawHTMLParser(), f}, 4),
			util.Prioritized[parser.InlineParser](bareURLParser{}, 5),
		),
	).Parse(f.source)
	f.visitNode(document)
	return f
}

func (f *hiddenContentFilter) addEdit(start, stop int, replacement string) {
	f.edits = append(f.edits, textEdit{span{start, stop}, replacement})
}

func (f *hiddenContentFilter) visitNode(n ast.Node) {
	switch n := n.(type) {
	case *ast.CodeBlock:
		if info := n.Info.Index(); !info.IsEmpty() {
			f.addEdit(info.Start, info.Stop, visibleLanguagePattern().FindString(n.Info.Str(f.source)))
		}
		for _, line := range n.Value.Segments() {
			clear(f.withoutCode[line.Start:line.Stop])
		}
	case *ast.CodeSpan:
		for _, line := range n.Value.Indices() {
			clear(f.withoutCode[line.Start:line.Stop])
		}
	case *ast.HTMLBlock:
		f.markHTMLBlock(n.Value.Segments())
	case *ast.RawHTML:
		for _, line := range n.Value.Indices() {
			f.markHTML(line.Start, line.Stop)
		}
	case *ast.LinkReferenceDefinition:
		f.definitions = append(f.definitions, n)
	case *ast.Paragraph:
		f.visitParagraph(n.Source())
	}
	for child := range n.Children() {
		f.visitNode(child)
	}
}

var (
	visibleLanguagePattern = text.NewLazyRegexp(`^[\w+#.-]{0,20}`)
	footnotePattern        = text.NewLazyRegexp(`\[\^[^\[\]\s]+\]:?`)
	tableCellPattern       = text.NewLazyRegexp(`(?:\\\||[^|\n])*\|?`)
	entityPattern          = text.NewLazyRegexp(`&#?\w+;`)
)

// visitParagraph handles the GitHub Markdown extensions that can hide text: footnotes,
// and table cells beyond the header's column count.
func (f *hiddenContentFilter) visitParagraph(lines []gtext.Segment) {
	columns := 0
	for _, line := range lines {
		s := f.text[line.Start:line.Stop]
		if mark := footnotePattern().FindString(s); strings.HasSuffix(mark, ":") && strings.HasPrefix(s, mark) {
			if last := len(f.footnotes) - 1; last >= 0 {
				f.footnotes[last].end = min(f.footnotes[last].end, line.Start)
			}
			f.footnotes = append(f.footnotes, span{line.Start, lines[len(lines)-1].Stop})
		}
		switch {
		case columns > 0:
			first := len(s) - len(strings.TrimPrefix(s, "|"))
			if cells := tableCellPattern().FindAllStringIndex(s[first:], columns); len(cells) == columns {
				f.addEdit(line.Start+first+cells[columns-1][1], line.Start+len(strings.TrimSuffix(s, "\n")), "")
			}
		case strings.Contains(s, "|") && tableDelimiterPattern().MatchString(s):
			columns = strings.Count(strings.Trim(s, "| \t\n"), "|") + 1
		}
	}
}

func (f *hiddenContentFilter) stripUnusedDefinitions() {
	for _, mark := range footnotePattern().FindAll(f.withoutCode, -1) {
		f.usedLabels[strings.ToLower(string(mark))] = true
	}
	for _, note := range f.footnotes {
		if label, _, _ := strings.Cut(note.sliceText(f.text), "]:"); !f.usedLabels[strings.ToLower(label)+"]"] {
			f.addEdit(note.start, note.end, "")
		}
	}
	lines := f.definitionLines
	for i, def := range f.definitions {
		visible, label := "", util.ToLinkReference(def.Label.Bytes(f.source))
		if f.usedLabels[label] {
			visible = "[" + def.Label.Str(f.source) + "]: " + sanitizeLinkTarget(def.Destination.Str(f.source))
			delete(f.usedLabels, label) // only the first definition counts
		}
		end := def.Pos()
		for len(lines) > 0 && (i+1 == len(f.definitions) || lines[0].Start < f.definitions[i+1].Pos()) {
			end, lines = lines[0].TrimRightSpace(f.source).Stop, lines[1:]
		}
		f.addEdit(def.Pos(), end, visible)
	}
}

func (f *hiddenContentFilter) stripInvisibleEntities() {
	for _, at := range entityPattern().FindAllIndex(f.withoutCode, -1) {
		// Markdown and HTML decode some numeric references differently.
		entity := f.source[at[0]:at[1]]
		if bytes.ContainsFunc(gtext.NewDecoder().Decode(entity), text.IsInvisible) || strings.ContainsFunc(html.UnescapeString(string(entity)), text.IsInvisible) {
			f.addEdit(at[0], at[1], "")
		}
	}
}

// sanitizeLinkTarget returns target, or "" if it contains more than one word.
func sanitizeLinkTarget(target string) string {
	if len(strings.Fields(target)) > 1 {
		return ""
	}
	return target
}
