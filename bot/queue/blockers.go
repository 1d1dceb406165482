package queue

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/yuin/goldmark/v2/ast"
	gtext "github.com/yuin/goldmark/v2/text"

	"github.com/afk/afk/bot/sanitize"
	"github.com/afk/afk/bot/text"
	"github.com/afk/afk/issues"
)

// maxBlockers is twice GitHub's limit on issue dependencies.
const maxBlockers = 100

const (
	dependencyPhraseExpr = `(?:blocked[ -]?(?:by|on)|depend(?:s|ent|ing)?[ -]?(?:on|upon))`
	issueRefExpr         = `(?:https?://([\w.:-]+)/([\w.-]+/[\w.-]+)/(?:issues|pull)/|([\w.-]+/[\w.-]+)#|#|\bGH-)(\d{1,9})\b(?:[/?#][a-z][\w/=&#-]*)?`
)

var (
	dependencyPhrasePattern = text.NewLazyRegexp(`(?i)\b` + dependencyPhraseExpr + `\b`)
	blockerListTitlePattern = text.NewLazyRegexp(`(?i)(?:\b` + dependencyPhraseExpr + `(?: these| the following)?(?: issues)?|^\PL*blockers?)[\s:]*$`)
	// negationPattern matches a prefix that negates a dependency phrase or applies it to another issue.
	negationPattern = text.NewLazyRegexp(`(?i)(?:(?:\b(?:not|never|nothing|longer|was|previously|formerly)|n['’]t)(?: +\w+){0,2}|#\d+ +(?:is|are)|^\W*#\d+) +$`)

	issueRefPattern   = text.NewLazyRegexp(`(?i)` + issueRefExpr)
	leadingRefPattern = text.NewLazyRegexp(`(?i)^(?:[\s:,;&+/<>=|–—-]|\b(?:and|also|both|issues?|prs?|pull requests?)\b|\([^()#]{0,80}\))*` + issueRefExpr)
	// describedRefPattern matches the text after "blocked by" in "blocked by the new parser in #12".
	describedRefPattern = text.NewLazyRegexp(`(?i)^:?(?: [\w-]+){1,5}(?: in | \()` + issueRefExpr)

	codeOrStrikethroughPattern = text.NewLazyRegexp("`+[^`]*`+|~~[^~]*~~|<(?:code|del|s)>.*?</")
	issueLinkPattern           = text.NewLazyRegexp(`\[[^\[\]]*\]\((https?://[^\s()]+/(?:issues|pull)/\d+)[^\s()]*\)`)
	formattingPattern          = text.NewLazyRegexp(`(?m)^\[[ xX]\]|\*|\b_+|_+\b|</?(?:b|strong)>`)
)

// parseBlockers returns the distinct issues referenced after, or listed below,
// "Blocked by" or "Depends on" in body, in order. It ignores code, quotes,
// comments and strikethrough text.
func parseBlockers(body string, repo issues.Repository) []issues.Ref {
	b := blockerParser{repo: repo, source: []byte(sanitize.StripHiddenContent(body)), seen: map[issues.Ref]bool{}}
	b.readBlocks(sanitize.ParseBlocks(b.source), false)
	return b.found
}

type blockerParser struct {
	repo   issues.Repository
	source []byte
	found  []issues.Ref
	seen   map[issues.Ref]bool
}

// readBlocks parses the children of parent. inBlockerList is true for an item of a blocker list.
func (b *blockerParser) readBlocks(parent ast.Node, inBlockerList bool) {
	underListTitle := false
	for n := range parent.Children() {
		switch n.Kind() {
		case ast.KindList:
			for item := range n.Children() {
				b.readBlocks(item, underListTitle)
			}
			underListTitle = false
		case ast.KindParagraph, ast.KindHeading:
			plainText := b.extractPlainText(n)
			if at := issueRefPattern().FindStringIndex(plainText); at != nil && inBlockerList && n == parent.FirstChild() && !nonBlockingPrefixPattern().MatchString(plainText[:at[0]]) {
				b.readRefs(plainText[at[0]:])
			}
			underListTitle = b.readLines(plainText, underListTitle)
		default:
			underListTitle = false
		}
	}
}

var nonBlockingPrefixPattern = text.NewLazyRegexp(`(?i)^\W*(?:none|nothing|n/a)\b|\b(?:see|related|cf)\b`)

func (b *blockerParser) extractPlainText(n ast.Node) string {
	s := strings.ReplaceAll(gtext.NewLinesFromSegments(n.(ast.BlockNode).Source()).Str(b.source), "\u00a0", " ")
	s = codeOrStrikethroughPattern().ReplaceAllString(s, "()")
	return formattingPattern().ReplaceAllString(issueLinkPattern().ReplaceAllString(s, "$1"), "")
}

// readLines reports whether the last line is under a list title such as "Blocked by:".
func (b *blockerParser) readLines(plainText string, underListTitle bool) bool {
	const lookBack = 60
	for line := range strings.Lines(plainText) {
		underListTitle = underListTitle && b.readRefs(line)
		negated := false
		phrases := dependencyPhrasePattern().FindAllStringIndex(line, maxBlockers)
		for _, at := range phrases {
			if negated = negationPattern().MatchString(line[max(at[0]-lookBack, 0):at[0]]); negated {
				continue
			}
			rest := line[at[1]:]
			if !b.readRefs(rest) && strings.EqualFold(line[at[0]:at[0]+1], "b") {
				b.addRef(describedRefPattern().FindStringSubmatch(rest))
			}
		}
		underListTitle = underListTitle || !negated && blockerListTitlePattern().MatchString(line)
	}
	return underListTitle
}

// readRefs adds the references at the start of s and reports whether there were any.
func (b *blockerParser) readRefs(s string) (found bool) {
	for m := leadingRefPattern().FindStringSubmatch(s); m != nil; m = leadingRefPattern().FindStringSubmatch(s) {
		b.addRef(m)
		s, found = s[len(m[0]):], true
	}
	return found
}

// addRef records m, a match of issueRefExpr. It ignores nil.
func (b *blockerParser) addRef(m []string) {
	if m == nil || len(b.found) == maxBlockers {
		return
	}
	host := strings.TrimPrefix(strings.ToLower(m[1]), "www.")
	if host != "" && !strings.Contains(strings.ToLower(cmp.Or(b.repo.URL, "//github.com/")), "//"+host+"/") {
		return
	}
	ref := issues.Ref{Repository: m[2] + m[3]}
	ref.Number, _ = strconv.Atoi(m[4]) // at most nine digits
	if strings.EqualFold(ref.Repository, b.repo.FullName()) {
		ref.Repository = ""
	}
	if key := (issues.Ref{Repository: strings.ToLower(ref.Repository), Number: ref.Number}); ref.Number > 0 && !b.seen[key] {
		b.seen[key] = true
		b.found = append(b.found, ref)
	}
}
