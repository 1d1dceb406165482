package sanitize

import (
	"strings"

	gtext "github.com/yuin/goldmark/v2/text"

	"github.com/afk/afk/bot/text"
)

var (
	// htmlTokenPattern matches a comment or a tag like a browser. NUL marks the end of a block.
	htmlTokenPattern = text.NewLazyRegexp(`(?s)<!--(?:-?>|.*?(?:--!?>|$))|<!\[CDATA\[.*?(?:\]\]>|\x00|$)|<\?.*?(?:\?>|\x00|$)` +
		`|<(/?[A-Za-z][^\s/>\x00]*)((?:=\s*"[^"]*"?|=\s*'[^']*'?|[^>\x00])*)>?|<[!/][^>\x00]*>?`)
	htmlAttributePattern = text.NewLazyRegexp(`([^\s=/]+)(?:\s*=\s*("[^"]*"|'[^']*'|\S*))?`)
	// visibleTagPattern matches the tags that GitHub renders or prints as text.
	visibleTagPattern = text.NewLazyRegexp(`^/?(?:h[1-6]|[abipqsu]|[bht]r|t[dht]|d[dlt]|[ou]l|li|em|rt|strong|pre|code|img|div|ins|del|su[bp]|table|t(?:head|body|foot)` +
		`|blockquote|kbd|samp|var|ruby|strike|summary|details|span|picture|source|video` +
		`|title|textarea|style|xmp|iframe|noembed|noframes|script|plaintext)$`)
	hiddenContentTagPattern = text.NewLazyRegexp(`^(?:svg|math|noscript|template|rp)$`)
	hiddenStylePattern      = text.NewLazyRegexp(`(?i)display\s*:\s*none|visibility\s*:\s*hidden`)
	voidTagPattern          = text.NewLazyRegexp(`^(?:img|[bh]r|source|input)$`)
)

func (f *hiddenContentFilter) markHTML(start, stop int) {
	copy(f.htmlOnly[start:], strings.ReplaceAll(f.text[start:stop], "\x00", " "))
}

func (f *hiddenContentFilter) markHTMLBlock(lines []gtext.Segment) {
	for _, line := range lines {
		f.markHTML(line.Start, line.Stop)
	}
	if last := lines[len(lines)-1].Stop - 1; f.htmlOnly[last] == '\n' {
		f.htmlOnly[last] = 0
	}
}

// stripHiddenHTML scans all HTML as one stream, because a comment or hidden
// element opened in one block also hides the following blocks.
func (f *hiddenContentFilter) stripHiddenHTML() {
	html := string(f.htmlOnly)
	var hiddenTag string
	var from, depth int
	for _, at := range htmlTokenPattern().FindAllStringSubmatchIndex(html, -1) {
		if at[2] < 0 {
			f.addEdit(at[0], at[1], "")
			continue
		}
		name := strings.ToLower(html[at[2]:at[3]])
		visible, hidesContent := sanitizeTag(name, html[at[4]:at[5]])
		f.addEdit(at[0], at[1], visible)
		switch {
		case depth == 0 && hidesContent:
			hiddenTag, from, depth = name, at[0], 1
		case depth > 0 && name == hiddenTag:
			depth++
		case depth > 0 && name == "/"+hiddenTag:
			if depth--; depth == 0 {
				f.addEdit(from, at[1], "")
			}
		}
	}
	if depth > 0 {
		rest, _, _ := strings.Cut(f.text[from:], "\n\n")
		f.addEdit(from, from+len(rest), "")
	}
}

// sanitizeTag returns the tag with only its href or src attribute, and whether it hides its content.
func sanitizeTag(name, attributes string) (visible string, hidesContent bool) {
	hidesContent = hiddenContentTagPattern().MatchString(name)
	visible = "<" + name
	for _, a := range htmlAttributePattern().FindAllStringSubmatch(attributes, -1) {
		switch key, value := strings.ToLower(a[1]), strings.Trim(a[2], `"'`); {
		case key == "hidden", key == "style" && hiddenStylePattern().MatchString(value):
			hidesContent = true
		case key == "href" && name == "a", key == "src" && (name == "img" || name == "video" || name == "source"):
			visible = "<" + name + " " + key + `="` + sanitizeLinkTarget(value) + `"`
		}
	}
	hidesContent = hidesContent && name[0] != '/' && !voidTagPattern().MatchString(name) && (name != "svg" || !strings.HasSuffix(attributes, "/"))
	if !visibleTagPattern().MatchString(name) {
		return "", hidesContent
	}
	return visible + ">", hidesContent
}
