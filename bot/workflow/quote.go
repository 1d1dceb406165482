package workflow

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"

	"go.yaml.in/yaml/v4"

	"github.com/afk/afk/bot/text"
)

// Names are parsed as YAML and then as GitHub expressions or globs. These functions escape them for each.

var plainScalarPattern = text.NewLazyRegexp(`^[a-zA-Z.][\w./-]*$`)

// quoteYAMLValue formats s as a YAML scalar, escaping any ${{ that GitHub would evaluate.
func quoteYAMLValue(s string) string {
	if strings.Contains(s, "${{") {
		s = "${{ " + quoteExpressionLiteral(s) + " }}"
	}
	if plainScalarPattern().MatchString(s) && parsesAsSameString(s) {
		return s
	}
	return strconv.Quote(s) // every Go escape sequence is also valid in YAML
}

// parsesAsSameString reports whether s, as an unquoted YAML scalar, parses to the string s.
func parsesAsSameString(s string) bool {
	var v any
	return yaml.Unmarshal([]byte(s), &v) == nil && v == s
}

// quoteExpressionLiteral formats s as a one-line expression that contains no ${{ or }}.
func quoteExpressionLiteral(s string) string {
	if !strings.ContainsFunc(s, func(r rune) bool { return r == '{' || r == '}' || !unicode.IsPrint(r) }) {
		return "'" + strings.ReplaceAll(s, "'", "''") + "'"
	}
	var json strings.Builder
	for _, unit := range utf16.Encode([]rune(s)) {
		if unit < ' ' || unit > '~' || strings.ContainsRune(`"'\{}`, rune(unit)) {
			fmt.Fprintf(&json, `\u%04x`, unit)
		} else {
			json.WriteRune(rune(unit))
		}
	}
	return `fromJSON('"` + json.String() + `"')`
}

// quoteWorkflowGlob returns a glob that matches name. The `workflows` key accepts globs but no expressions.
func quoteWorkflowGlob(name string) string {
	return strconv.Quote(strings.NewReplacer(
		`\`, `\\`, "*", `\*`, "?", `\?`, "+", `\+`, "!", `\!`, "[", `\[`, "]", `\]`, "${{", "*", "\n", "*",
	).Replace(name))
}
