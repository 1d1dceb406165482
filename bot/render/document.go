// Package render formats comments, pull requests, commit messages and job
// summaries. All untrusted text goes through the methods of document, which
// escape it and keep the output within GitHub's size limits.
package render

import (
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/afk/afk/bot/sanitize"
	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/text"
)

// maxBodyBytes keeps a comment or pull request under GitHub's limit of 65,536 characters.
const maxBodyBytes = 60000

// truncationLimits bounds the length of each text and each list in a document.
type truncationLimits struct{ maxTextBytes, maxItems int }

var (
	truncationLevels = []truncationLimits{{8000, 100}, {2000, 50}, {600, 25}, {200, 10}, {80, 3}, {40, 1}}
	noTruncation     = truncationLimits{1 << 28, 1 << 28}
)

type document struct {
	out         strings.Builder
	limits      truncationLimits
	isTruncated bool
	filesURL    string // base URL for links to files; empty for no links
	// Escaping is slow, so it is skipped once inputBytes exceeds a nonzero maxBytes.
	maxBytes, inputBytes int
}

// renderWithinLimit calls write with the largest truncationLimits whose output fits in limit bytes.
func renderWithinLimit(limit int, write func(*document)) string {
	var d document
	d.writeWithinLimit(limit, write)
	return strings.TrimSpace(d.out.String()) + "\n"
}

// writeWithinLimit writes part of a document with its own limit, so that a long part cannot displace another.
func (d *document) writeWithinLimit(limit int, write func(*document)) {
	var part *document
	for i, limits := range truncationLevels {
		part = &document{limits: limits}
		if i < len(truncationLevels)-1 { // the last level is used even if it does not fit
			part.maxBytes = max(limit, 1)
		}
		write(part)
		if part.out.Len() <= limit && !part.isOverLimit() {
			break
		}
	}
	d.out.WriteString(part.out.String())
	d.isTruncated = d.isTruncated || part.isTruncated
}

func (d *document) writeParagraph(format string, args ...any) { d.writeLine("\n"+format, args...) }
func (d *document) writeLine(format string, args ...any)      { fmt.Fprintf(&d.out, format+"\n", args...) }

func (d *document) writeCollapsed(summary string, write func()) {
	d.writeParagraph("<details><summary>%s</summary>", summary)
	write()
	d.writeParagraph("</details>")
}

func (d *document) isOverLimit() bool { return d.maxBytes > 0 && d.inputBytes > d.maxBytes }

func (d *document) truncateText(s task.UntrustedText, limit int) string {
	d.inputBytes += min(len(s), limit)
	if d.isOverLimit() {
		return ""
	}
	d.isTruncated = d.isTruncated || len(s) > limit
	return text.Truncate(strings.TrimSpace(string(s)), limit)
}

// escapeInline truncates and escapes untrusted text for one line or table cell.
func (d *document) escapeInline(s task.UntrustedText) string {
	return sanitize.EscapeMarkdownLine(d.truncateText(s, d.limits.maxTextBytes))
}

// truncateTrustedMarkdown returns markdown unchanged if it fits. Truncation could break its escaping, so it is then escaped again.
func (d *document) truncateTrustedMarkdown(markdown string) string {
	if len(markdown) > d.limits.maxTextBytes {
		return d.escapeInline(task.UntrustedText(markdown))
	}
	return markdown
}

func (d *document) formatCode(s string) string {
	return sanitize.FormatInlineCode(text.CollapseWhitespace(d.truncateText(task.UntrustedText(s), min(d.limits.maxTextBytes, 300))))
}

func (d *document) writeBlockquote(s task.UntrustedText) {
	if strings.TrimSpace(string(s)) != "" {
		d.writeParagraph("> %s", strings.ReplaceAll(strings.TrimSpace(sanitize.EscapeMarkdown(d.truncateText(s, d.limits.maxTextBytes))), "\n", "\n> "))
	}
}

func (d *document) writeCodeBlock(s task.UntrustedText) {
	if s != "" {
		d.writeParagraph("%s", sanitize.FormatCodeBlock(d.truncateText(s, d.limits.maxTextBytes), "text"))
	}
}

// writeItems calls write for up to d.limits.maxItems items, then writes the number omitted.
func writeItems[T any](d *document, items []T, write func(int, T)) {
	for i, item := range items {
		if i == d.limits.maxItems {
			d.isTruncated = true
			d.writeParagraph("…and %d more.", len(items)-i)
			return
		}
		write(i, item)
	}
}

// writeListSection writes a list under heading, or nothing if items is empty.
func writeListSection[T any](d *document, heading string, items []T, formatItem func(T) string) {
	if len(items) > 0 {
		d.writeParagraph("%s\n", heading)
		writeItems(d, items, func(_ int, it T) { d.writeLine("- %s", formatItem(it)) })
	}
}

func formatCount(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func formatDuration(d time.Duration) string {
	if d < time.Minute {
		return fmt.Sprintf("%.1fs", d.Seconds())
	}
	return strings.Replace(d.Round(time.Second).String(), "m0s", "m", 1)
}

// capitalizeSentence uppercases the first letter of s, unless s starts with "afk".
func capitalizeSentence[S ~string](s S) string {
	first, size := utf8.DecodeRuneInString(string(s))
	if !unicode.IsLower(first) || strings.HasPrefix(string(s), "afk") {
		return string(s)
	}
	return string(unicode.ToUpper(first)) + string(s[size:])
}
