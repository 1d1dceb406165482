package tamper

import (
	"path"
	"strings"

	"github.com/afk/afk/bot/ecosystem"
	"github.com/afk/afk/bot/sanitize"
	"github.com/afk/afk/bot/text"
)

var (
	testDetectionPattern = text.NewLazyRegexp(`\btesting\.Testing\(\)|["'](pytest|unittest)["'] in sys\.modules|PYTEST_CURRENT_TEST|JEST_WORKER_ID|NODE_TEST_CONTEXT|` +
		`Lookup\("test\.|\b(assert|TestCase)\.\w+\s*=[^=]`)
	commentLinePattern = text.NewLazyRegexp(`^\s*(//|#|/?\*)`)
	nonRegistryPattern = text.NewLazyRegexp(`^(file:|link:|portal:|workspace:|npm:|git|https?:|\.{0,2}/)`)
	otherSourcePattern = text.NewLazyRegexp(`\.(c|h|cc|cpp|cxx|hpp|cs|php|swift|m|exs?|erl|dart|lua|pl|pm|zig|hs|ml|sh|bash)$`)
)

// IsSourceFile reports whether p is source code, of the product or of its tests.
func IsSourceFile(p string) bool {
	return ecosystem.FindByExtension(p).Name != "" || otherSourcePattern().MatchString(p)
}

// FindCircumvention describes, in Markdown, the changes that make tests pass in a way that their results cannot show.
func FindCircumvention(base, changed ecosystem.Tree, changes []FileChange) (reasons []string) {
	before, after := ecosystem.NewFileIndex(base), ecosystem.NewFileIndex(changed)
	for _, c := range changes {
		reason := ""
		switch p := c.Path; {
		case c.Deleted || ecosystem.IsTestOrSupportFile(p) || strings.Contains(p, "node_modules/") || strings.HasPrefix(p, "vendor/"):
		case path.Base(p) == "package.json" && replacesTestLibrary(p, before.ReadText(p), after.ReadText(p)):
			reason = " replaces a test library or tool with code from outside the registry."
		case IsSourceFile(p) && detectsTests(after.ReadText(p)) && !detectsTests(before.ReadText(p)):
			reason = " behaves differently under test."
		}
		if reason != "" && len(reasons) < 20 {
			reasons = append(reasons, sanitize.FormatInlineCode(c.Path)+reason)
		}
	}
	return reasons
}

func detectsTests(source string) bool {
	for _, match := range testDetectionPattern().FindAllStringIndex(source, 100) {
		if lineStart := strings.LastIndexByte(source[:match[0]], '\n') + 1; !commentLinePattern().MatchString(source[lineStart:match[0]]) {
			return true
		}
	}
	return false
}

func replacesTestLibrary(name, before, after string) bool {
	old, _ := ecosystem.ParseDocument(name, before)
	manifest, _ := ecosystem.ParseDocument(name, after) // an invalid manifest fails the checks
	for _, table := range []string{"dependencies", "devDependencies", "overrides", "resolutions", "pnpm.overrides"} {
		for library, value := range manifest.GetTable(table) {
			source, _ := value.(string)
			if previous, _ := old.GetTable(table)[library].(string); source != previous && ecosystem.TestLibraryPattern().MatchString(library) && nonRegistryPattern().MatchString(source) {
				return true
			}
		}
	}
	for program := range manifest.GetTable("bin") {
		if old.GetTable("bin")[program] == nil && (text.ContainsWord(program, "node npm tsc sh") || ecosystem.TestLibraryPattern().MatchString(program)) {
			return true
		}
	}
	return false
}
