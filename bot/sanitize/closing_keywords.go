package sanitize

import (
	"iter"
	"strings"

	"github.com/afk/afk/bot/text"
)

var (
	closingKeywordPattern   = text.NewLazyRegexp(`(?i)(?:\b|_)(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?)(?:\b|_)`)
	issueRefPattern         = text.NewLazyRegexp(`(?i)(?:#|gh\\?-|/(?:issues|pull)\\?/)(\d+)`)
	closingSeparatorPattern = text.NewLazyRegexp(`(?i)^(?:\PL|&lt;|issues?|pulls?|requests?|prs?|bugs?)*$`)
	leadingRefPattern       = text.NewLazyRegexp(`(?i)^([^\pL\d]*(?:#|gh-))(\d)`)
)

// findClosingRefs yields each word that contains a closing keyword, paired with the same
// or a later word that references an issue. It matches a superset of GitHub's syntax.
func findClosingRefs(s string) iter.Seq2[span, span] {
	return func(yield func(keywordSpan, ref span) bool) {
		if !issueRefPattern().MatchString(s) {
			return
		}
		var keywordSpan span
		for _, at := range wordPattern().FindAllStringIndex(s, -1) {
			w := span{at[0], at[1]}
			isRef := issueRefPattern().MatchString(w.sliceText(s))
			if isRef && keywordSpan != (span{}) && !yield(keywordSpan, w) {
				return
			}
			if closingKeywordPattern().MatchString(w.sliceText(s)) {
				keywordSpan = w
				if isRef && !yield(w, w) {
					return
				}
			} else if !closingSeparatorPattern().MatchString(w.sliceText(s)) {
				keywordSpan = span{}
			}
		}
	}
}

// escapeClosingKeywords splits the keywords rather than the references, which remain links.
func escapeClosingKeywords(s string) string {
	var edits []textEdit
	for keywordSpan := range findClosingRefs(s) {
		edits = append(edits, textEdit{keywordSpan, splitKeywords(keywordSpan.sliceText(s))})
	}
	return applyEdits(s, edits)
}

func splitKeywords(w string) string {
	// Twice, because two keywords can share the underscore between them.
	for range 2 {
		w = closingKeywordPattern().ReplaceAllStringFunc(w, func(k string) string {
			at := strings.IndexAny(k, "iIlLeE")
			return k[:at] + text.ZeroWidthSpace + k[at:]
		})
	}
	return w
}

// escapeLeadingRef splits a #N at the start of s, because the preceding text could end with a closing keyword.
func escapeLeadingRef(s string) string {
	return leadingRefPattern().ReplaceAllString(s, "${1}"+text.ZeroWidthSpace+"${2}")
}

// rewriteClosingRefs turns "fix: #12" into "fix: issue 12". It preserves the
// keyword because commit linters parse it.
func rewriteClosingRefs(s string) string {
	var edits []textEdit
	for _, ref := range findClosingRefs(s) {
		rewritten := issueRefPattern().ReplaceAllString(ref.sliceText(s), " issue $1")
		edits = append(edits, textEdit{ref, strings.ReplaceAll(strings.TrimSpace(rewritten), "( ", "(")})
	}
	return applyEdits(s, edits)
}
