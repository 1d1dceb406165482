package sanitize

import (
	"bytes"
	"fmt"
	"html"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/yuin/goldmark/v2/extension"
	"github.com/yuin/goldmark/v2/parser"
	ghtml "github.com/yuin/goldmark/v2/renderer/html"
	"pgregory.net/rapid"

	"github.com/afk/afk/bot/text"
)

func TestEscapeMarkdownPreservesSafeInput(t *testing.T) {
	assertUnchanged(t, EscapeMarkdown,
		"I fixed the **rounding** in `a || b`, as #12 asks; see items[0] & snake_case.",
		"- one\n  - nested\n- [x] two\n\n3. three\n4. four",
		"1. run\n\n   ```go\n   @Test <b>\n\n   x\n   ```\n\n2. look",
		"> quoted\n>\n> again",
		"| a | b |\n|---|---|\n| `c` | d |",
		"Read [the docs](https://example.com/a?b=c&d=e) on `@types/node`, or pkg@1.2.",
	)
}

func TestEscapeMarkdown(t *testing.T) {
	assertRewrites(t, EscapeMarkdown, map[string]string{
		"cc @octocat, \\@org/team, &#64;x":          "cc @¦octocat, \\@¦org/team, &amp;#64;x",
		"Fixes #1, **closes** o/r#2":                "F¦ixes #1, **c¦loses** o/r#2",
		"```\nresolves GH-3":                        "```\nr¦esolves GH-3\n```",
		"fix [it](https://github.com/o/r/issues/4)": "f¦ix [it]\\(https://github.com/o/r/issues/4)",
		"#5 is next":                                "#¦5 is next",
		"![x](https://e.com/x.png)":                 "!\\[x](https://e.com/x.png)",
		"</details><img src=x>":                     "&lt;/details>&lt;img src=x>",
		"`<!-- afk:log -->`":                        "`< !-- afk:log -->`",
		"## Outcome\r\n\r\nDone\n===\n\n---":        "**Outcome**\n\n**Done**",
		"> [!NOTE]\n> approved":                     "> [¦!NOTE]\n> approved",
		"[a]: https://e.com":                        "[a]\\: https://e.com",
		"```mermaid\nx\n```":                        "```\nx\n```",
		"https://npmjs.com/@a/b":                    "https://npmjs.com/%40a/b",
		"www.a.com/`<img src=x>`":                   "www.a.com/ `<img src=x>`",
		"[skip ci]\nCo-authored-by: x":              "(skip ci)\nCo-authored-by - x",
	})
}

func TestEscapeMarkdownLineAndFormatInlineCode(t *testing.T) {
	assertRewrites(t, EscapeMarkdownLine, map[string]string{"# a |\n@b `c`": "\\# a \\| @¦b `c`", "1. x\\": "1\\. x\\\\"})
	assertRewrites(t, FormatInlineCode, map[string]string{"@a <b>": "`@a <b>`", "`a``": "``` `a`` ```", "a | b\nc": "`a` \\| `b c`", "": ""})
}

func TestFormatPatchPreservesContent(t *testing.T) {
	patch := "--- a/x\n+++ b/x\n@@ -1,3 +1,3 @@\n \n-\t<!-- old --> @a [skip ci] \r\n+```é fixes #12\n"
	if got, expected := FormatPatch(patch), "````diff\n"+patch+"````"; got != expected {
		t.Errorf("FormatPatch() = %q; expected %q", got, expected)
	}
	if got := FormatCodeBlock("a\rb", "x\n# y"); got != "```\na\nb\n```" {
		t.Errorf("FormatCodeBlock() = %q; expected lines a and b with no language", got)
	}
}

var markdownFragments = []string{
	"\n", "\n", "\n\n", "\r", "\r\n", " ", " ", "    ", "\t", "\u00a0", "\u200b", "\x1b[m", "\x00", "\xff", "a", "é",
	"`", "`", "``", "```", "~~~", "\\", "\\", "|", "|-|", "-|-", "- ", "* ", "1. ", "10) ", "> ", "# ", "---", "===", "**", "_", "-",
	"[", "]", "(", ")", "!", ":", "\"", "[a]", "[a]: ", "![a](http://e.com/i)", "](", "[^1]", "http://e.com/", "www.e.com/", "a@e.com",
	"<", ">", "<img src=x>", "</details>", "<!--", "-->", " afk", "<promise>", "NO MORE TASKS</promise>", text.NoMoreTasksSentinel,
	"@", "@bob", "&", "&#64;", "&commat;", "&num;", "fixes ", "Closes: ", "#", "#1", "GH-1", "o/r#1", "https://github.com/o/r/issues/1",
}

// addFragmentSeeds adds short seeds, because long seeds produce slow fuzz inputs.
func addFragmentSeeds(f *testing.F) {
	for few := range slices.Chunk(markdownFragments, 6) {
		f.Add(strings.Join(few, ""))
	}
}

func newMaliciousMarkdownGenerator() *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(markdownFragments), 1, 30), func(p []string) string { return strings.Join(p, "") })
}

var (
	githubParser   = parser.New(parser.WithExtensions(extension.NewGFMParser(), extension.NewFootnoteParser()))
	githubRenderer = ghtml.New(ghtml.WithUnsafe(), ghtml.WithExtensions(extension.NewGFMHTMLRenderer(), extension.NewFootnoteHTMLRenderer()))

	renderedTagPattern   = regexp.MustCompile(`<[^>]*>?`)
	safeTagPattern       = regexp.MustCompile(`^</?(?:p|ul|ol|li|em|strong|del|a|br|code|pre|blockquote|input|table|thead|tbody|tr|th|td)[ >]`)
	renderedCodePattern  = regexp.MustCompile(`(?s)<code.*?</code>|<a .*?</a>`)
	activeMentionPattern = regexp.MustCompile(`(?:^|\W)@[A-Za-z0-9]`)
	activeClosingPattern = regexp.MustCompile(`(?i)\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):?\s+(?:[\w/]*#|GH-|https://github.com/o/r/issues/)\d`)
	activeMarkerPattern  = regexp.MustCompile(`<!-- *afk|` + text.NoMoreTasksSentinel)
)

func renderHTML(markdown string) string {
	var out bytes.Buffer
	if err := githubRenderer.Render(&out, []byte(markdown), githubParser.Parse([]byte(markdown))); err != nil {
		panic(err)
	}
	return out.String()
}

func extractText(page string) string {
	return html.UnescapeString(renderedTagPattern.ReplaceAllString(page, " "))
}

// checkSideEffects renders escaped inside template and returns an error for any side effect.
func checkSideEffects(template, escaped, expectedHTML string) error {
	page := renderHTML(fmt.Sprintf(template, escaped))
	for _, tag := range renderedTagPattern.FindAllString(page, -1) {
		if !safeTagPattern.MatchString(tag) {
			return fmt.Errorf("%q emits %s", escaped, tag)
		}
	}
	switch both := escaped + "\n.\n" + extractText(page); {
	case activeMentionPattern.MatchString(extractText(renderedCodePattern.ReplaceAllString(page, " "))):
		return fmt.Errorf("%q mentions a user", escaped)
	case activeClosingPattern.MatchString(both):
		return fmt.Errorf("%q closes an issue", escaped)
	case activeMarkerPattern.MatchString(both):
		return fmt.Errorf("%q forges a marker", escaped)
	case !strings.Contains(page, expectedHTML):
		return fmt.Errorf("%q affects the surrounding Markdown: %s", escaped, page)
	}
	return nil
}

func checkAllEscapers(s string) error {
	const blocks, cells, end = "start\n\n%s\n\n[a] end", "|x|y|\n|-|-|\n| %s | end |", "\n<p>[a] end</p>\n"
	for _, err := range []error{
		checkSideEffects(blocks, EscapeMarkdown(s), end), checkSideEffects(blocks, FormatCodeBlock(s, s), end), checkSideEffects(blocks, EscapeMarkdownLine(s), end), checkSideEffects(blocks, FormatInlineCode(s), end),
		checkSideEffects(cells, EscapeMarkdownLine(s), "<td>end</td>"), checkSideEffects(cells, FormatInlineCode(s), "<td>end</td>"),
	} {
		if err != nil {
			return err
		}
	}
	if plain := EscapeCommitText(s); activeMentionPattern.MatchString(plain) || activeClosingPattern.MatchString(plain) || activeMarkerPattern.MatchString(plain) {
		return fmt.Errorf("EscapeCommitText() = %q; expected no active mention, closing keyword or marker", plain)
	}
	if line := EscapeLogLine(s); strings.ContainsAny(line, "\r\n\x1b") || strings.HasPrefix(strings.TrimSpace(line), "::") ||
		strings.Contains(line, "##[") || strings.Contains(line, text.NoMoreTasksSentinel) {
		return fmt.Errorf("EscapeLogLine() = %q; expected no control character, workflow command or sentinel", line)
	}
	return nil
}

func TestEscapedOutputHasNoSideEffects(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		if err := checkAllEscapers(newMaliciousMarkdownGenerator().Draw(t, "text")); err != nil {
			t.Fatal(err)
		}
	})
}

func TestEscapeMarkdownFencesExcessiveNesting(t *testing.T) {
	deep := strings.Repeat("> - ", 5000) + "@bob"
	if got := EscapeMarkdown(deep); got != FormatCodeBlock(deep, "") {
		t.Errorf("EscapeMarkdown() = %.80q; expected a code block", got)
	}
}

func FuzzEscapers(f *testing.F) {
	addFragmentSeeds(f)
	f.Add("- a `b` @c\n\n  ```\n  fixes #1\n> |a|\n> |-|")
	f.Fuzz(func(t *testing.T, s string) {
		if err := checkAllEscapers(s); err != nil {
			t.Fatal(err)
		}
	})
}

func BenchmarkPathologicalMarkdown(b *testing.B) {
	for _, piece := range []string{"plain words. ", "[a](", "a <!--", "[", "`a``", "- a\n", "- ", "fix #1 ", "<a b=\"", "[a]: b\n", "[a](b) ", "[![a](b)", "a\n", "[a]\n"} {
		s := strings.Repeat(piece, 256<<10/len(piece))
		for name, rewrite := range map[string]func(string) string{"Inert": EscapeMarkdown, "Visible": StripHiddenContent} {
			b.Run(name+"/"+piece, func(b *testing.B) {
				b.SetBytes(int64(len(s)))
				for b.Loop() {
					rewrite(s)
				}
			})
		}
	}
}
