package sanitize

import (
	"bytes"
	"slices"
	"strings"

	"github.com/yuin/goldmark/v2/ast"
	"github.com/yuin/goldmark/v2/parser"
	gtext "github.com/yuin/goldmark/v2/text"
	"github.com/yuin/goldmark/v2/util"

	"github.com/afk/afk/bot/text"
)

// trackingParser reports the source range of inline nodes to filter, because the
// AST does not record it.
type trackingParser struct {
	inner  parser.InlineParser
	filter *hiddenContentFilter
}

var openingDelimiterPattern = text.NewLazyRegexp("^(?:`|<[!?]|\\]\\()")

func (p trackingParser) Trigger() []byte { return p.inner.Trigger() }

func (p trackingParser) Parse(parent ast.Node, block gtext.Reader, pc parser.Context) ast.Node {
	f := p.filter
	if f.unclosedCount > maxUnclosedDelimiters {
		return nil
	}
	line, from := block.PeekLine()
	row, _ := block.Position()
	n := p.inner.Parse(parent, block, pc)
	_, to := block.Position()
	if n != nil && n.Kind() == ast.KindCodeSpan && f.crossesTableCells(parent, span{from.Start, to.Start}) {
		width := len(line) - len(bytes.TrimLeft(line, "`"))
		block.SetPosition(row, from)
		block.Advance(width)
		n = newTextNode(from.Start, width)
	}
	switch n := n.(type) {
	case *ast.Link:
		if line[0] == '[' { // a link with plain text is parsed in one call, from its opening bracket
			from.Start = n.FirstChild().(*ast.Text).Value.Index().Stop
		}
		f.visitLink(n, n.Reference, n.Destination.Str(f.source), span{from.Start, to.Start})
	case *ast.Image:
		f.visitLink(n, n.Reference, n.Destination.Str(f.source), span{from.Start, to.Start})
	case nil, *ast.Text:
		if openingDelimiterPattern().Match(line) {
			if f.unclosedCount++; f.unclosedCount > maxUnclosedDelimiters {
				f.addEdit(from.Start, len(f.text), "")
			}
		}
	}
	return n
}

func (p trackingParser) CloseBlock(parent ast.Node, block gtext.Reader, pc parser.Context) {
	if closer, ok := p.inner.(parser.CloseBlocker); ok {
		closer.CloseBlock(parent, block, pc)
	}
}

// trackingTransformer parses link definitions and reports their lines to filter, because the AST records only their start.
type trackingTransformer struct{ filter *hiddenContentFilter }

func (t trackingTransformer) Transform(paragraph *ast.Paragraph, reader gtext.Reader, pc parser.Context) {
	lines := slices.Clone(paragraph.Source())
	parser.LinkReferenceParagraphTransformer.Transform(paragraph, reader, pc)
	if paragraph.Parent() != nil { // a paragraph that has only definitions is removed
		lines = lines[:len(lines)-len(paragraph.Source())]
	}
	t.filter.definitionLines = append(t.filter.definitionLines, lines...)
}

// crossesTableCells reports whether code spans several table cells, in which case
// GitHub does not treat it as code.
func (f *hiddenContentFilter) crossesTableCells(paragraph ast.Node, code span) bool {
	isTable, cached := f.isTableCache[paragraph]
	if !cached {
		isTable = slices.ContainsFunc(listBlockLines(paragraph, f.source), tableDelimiterPattern().MatchString)
		f.isTableCache[paragraph] = isTable
	}
	return isTable && strings.ContainsAny(strings.ReplaceAll(code.sliceText(f.text), `\|`, ""), "|\n")
}

// visitLink keeps only a link's text and target, or an image's target.
// tail starts at the bracket that closes the link text.
func (f *hiddenContentFilter) visitLink(n ast.Node, ref *ast.ReferenceLink, target string, tail span) {
	switch {
	case n.Kind() == ast.KindImage:
		f.addEdit(n.Pos(), tail.end, "![]("+sanitizeLinkTarget(target)+")")
	case text.StripInvisible(strings.TrimSpace(f.text[n.Pos()+1:tail.start])) == "":
		f.addEdit(n.Pos(), tail.end, "")
	case ref != nil:
		f.usedLabels[util.ToLinkReference(ref.Value.Bytes(f.source))] = true
	default:
		f.addEdit(tail.start, tail.end, "]("+sanitizeLinkTarget(target)+")")
	}
}

// bareURLParser parses a bare URL like GitHub: up to a space or <. Backticks and
// backslashes inside it have no special meaning.
type bareURLParser struct{}

var (
	urlSchemePattern    = text.NewLazyRegexp(`(?i:(?:^|[^a-z])(?:https?|ftp))$|(?:^|[\s*_~(])www$`)
	urlRemainderPattern = text.NewLazyRegexp(`^(?:://|\.)[A-Za-z0-9][^\s<]*`)
)

func (bareURLParser) Trigger() []byte { return []byte(":.") }

func (bareURLParser) Parse(_ ast.Node, block gtext.Reader, pc parser.Context) ast.Node {
	line, at := block.PeekLine()
	before := block.Source()[max(at.Start-len(" https"), 0):at.Start]
	if pc.IsInLinkLabel() || !urlSchemePattern().Match(before) || bytes.HasSuffix(before, []byte("www")) != (line[0] == '.') {
		return nil
	}
	length := len(urlRemainderPattern().Find(line))
	if length == 0 {
		return nil
	}
	block.Advance(length)
	return newTextNode(at.Start, length)
}

func newTextNode(start, length int) ast.Node {
	return ast.NewText(gtext.NewSingleLineValueFromIndex(gtext.NewIndex(start, start+length), gtext.IdentityDecoder))
}
