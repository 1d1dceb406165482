package ecosystem

import (
	"strings"
	"testing"
)

func FuzzMaskRustLiteralsRemovesQuotedBraces(f *testing.F) {
	for _, source := range []string{`"\"}"`, `r#"" }"#`, `'}'`, "// }", "/* } */", `&'a str, "}"`} {
		if masked := maskRustLiterals(source + "\n{"); strings.Contains(masked, "}") || !strings.HasSuffix(masked, "{") {
			f.Errorf("maskRustLiterals(%q) = %q; expected only the literal to be masked", source, masked)
		}
		f.Add(source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		if masked := maskRustLiterals(source); len(masked) != len(source) {
			t.Errorf("maskRustLiterals(%q) = %q; expected the same length", source, masked)
		}
	})
}
