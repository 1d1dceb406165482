package sanitize

import (
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/afk/afk/bot/text"
)

func TestStripHiddenContentPreservesVisibleContent(t *testing.T) {
	assertUnchanged(t, StripHiddenContent,
		"# Bug\n\n- [ ] a < b && c, \\<!-- shown -->, &lt;b&gt; <https://e.com>\n",
		"```html\n<!-- kept --> &#8203;\n[a]: b\n```\n\n    <!-- kept -->\n\n> - ~~~\n>   <x y=z>\n\n``<!-- ` kept -->``",
		"👩‍👩‍👧 ❤️‍🔥 1️⃣ 🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f می\u200cخواهم 日本語",
		"[docs][d] and [this](https://e.com)[^1]\n\n[d]: https://e.com\n\n[^1]: a real note",
		"<details><summary>Log</summary>\n\ntext<br>\n</details>",
		"| a | b |\n|---|---|\n| c \\| d | e |\n",
	)
}

func TestStripHiddenContent(t *testing.T) {
	assertRewrites(t, StripHiddenContent, map[string]string{
		"\ufeffa\r\nb\rc":                         "a\nb\nc",
		"a <!-- x\nx --> b":                       "a  b",
		"<!--\n\n```\nx\n```\n-->\nb":             "\nb",
		"a\n\n<!-- x\n\nx":                        "a\n\n",
		"<div><!--\n\n`x`\n\n<b>--></b>":          "<div>",
		"> <div\n> title=x>a":                     "> <div>a",
		"\u200b```\n<!-- x -->\n```":              "```\n\n```",
		"a\u200b\u202e\U000e0078\u3164\u00adb":    "ab",
		"a\u200d\u200cb 😀\ufe0f\ufe0f\U000e0101":  "ab 😀\ufe0f",
		"`a\U000e0078`":                           "`a`",
		"a&#8203;&#xE0078;&zwnj;&amp;b":           "a&amp;b",
		"a\n\n[//]: # (x)\n[b]: <x x>\n  'x'":     "a\n\n\n",
		"[a]\n\n[a]: /u 'x'\n[a]: /x":             "[a]\n\n[a]: /u\n",
		"a\n\n[^n]: x x\nx":                       "a\n\n",
		"[a](/u \"x\") [](x) [b](<x x>)":          "[a](/u)  [b]()",
		"[![x](https://e.com/i.png 'x')](/u)":     "[![](https://e.com/i.png)](/u)",
		"![x][i]\n\n[i]: /i.png":                  "![](/i.png)\n\n",
		`<img alt="x > x" SRC='/i.png' data-x>`:   `<img src="/i.png">`,
		"a <x-x x> <?x?> <!X x> <![CDATA[x]]>":    "a    ",
		"a <span hidden>x<span>x</span>x</span>b": "a b",
		"<p style='display: none'>\n\nx\n\n</p>a": "a",
		"a <svg><text>x</text></svg>":             "a ",
		"|a|b|\n|-|-|\n|`|<!-- x -->`|":           "|a|b|\n|-|-|\n|`|`|",
		"http://e.com/`<!-- x -->`":               "http://e.com/``",
		"www.e.com/\\<!-- x -->":                  "www.e.com/\\",
		"```go x x\na\n```":                       "```go\na\n```",
		"|a|\n|-|\n|b|x|\nc|x":                    "|a|\n|-|\n|b|\nc|",
	})
}

func TestStripHiddenContentTruncatesAtLimits(t *testing.T) {
	for name, s := range map[string]string{
		"long":     strings.Repeat("a", maxMarkdownBytes+1),
		"dense":    strings.Repeat("a]\n", maxConsecutiveLines+1),
		"deep":     "a\n" + strings.Repeat(">", 1000),
		"unclosed": strings.Repeat("a[b](", 1000),
	} {
		if got := StripHiddenContent(s + " <!-- x -->"); !strings.HasPrefix(got, "a") || !strings.HasSuffix(got, truncationNotice) || strings.Contains(got, "x") {
			t.Errorf("StripHiddenContent(%s) = %.80q; expected truncationNotice and no comment", name, got)
		}
	}
}

func TestStripHiddenContentRemovesRenderedComments(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := newMaliciousMarkdownGenerator().Draw(t, "before") + "<!-- PLANTED -->" + newMaliciousMarkdownGenerator().Draw(t, "after")
		if strings.Contains(renderHTML(text.NormalizeNewlines(s)), "<!-- PLANTED -->") && strings.Contains(StripHiddenContent(s), "PLANTED") {
			t.Fatalf("StripHiddenContent() = %q; expected the comment to be removed", StripHiddenContent(s))
		}
	})
}

func FuzzStripHiddenContent(f *testing.F) {
	addFragmentSeeds(f)
	f.Add("> [a](b\n> 'c') <a\nhref=b>\n\n-\t[d]: e\n\n|a|\n|-|\n|b|c|")
	f.Fuzz(func(t *testing.T, s string) {
		if got := StripHiddenContent(s); !utf8.ValidString(got) || strings.ContainsAny(got, "\r\x00\u200b\u202e") {
			t.Fatalf("StripHiddenContent() = %q; expected valid UTF-8 without CR or invisible characters", got)
		}
	})
}
