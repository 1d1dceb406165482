package ecosystem

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/afk/afk/bot/text"
)

var (
	testClassFilePattern = text.NewLazyRegexp(`(^|/)(Test[A-Z]\w*|\w+(Tests?|IT|Spec))\.(java|kt|scala|groovy|cs|php|swift)$`)
	// In these languages, every file in a test directory is run as a test.
	testLocationPattern = text.NewLazyRegexp(`(^|/)((tests?|__tests__)/(.*/)?[^/]+\.([cm]?[jt]sx?|sh)|tests/([^/]+|[^/]+/main)\.rs)$`)
	testDirPattern      = text.NewLazyRegexp(`(?i)(^|/)(tests?|__tests__|e2e|(unit|integration|functional|android)[-_]?tests?|[\w.]+\.(unit|integration|functional)?tests?|` +
		`test[-_]?(utils?|helpers?|support|lib|fixtures))/|(^|/)spec/.*\.(rb|[cm]?[jt]sx?)$`)
	helperFilePattern = text.NewLazyRegexp(`(?i)(^|/)(_?(helpers?|utils?|common|support|setup|assert\w*|conftest|__init__)(\.\w+$|/))`)
	testHelperPattern = text.NewLazyRegexp(`(?i)(^|/)(test[-_.]?(utils?|helpers?|setup|support)|setup[-_.]?tests?|(jest|vitest)[.-]setup|spec_helper)\.\w+$`)
	// FixturePattern matches test data.
	FixturePattern       = text.NewLazyRegexp(`(?i)(^|/)(test[-_]?data|_*fixtures?_*|__snapshots__|goldens?)/|\.(snap|golden|ambr)$|\.(approved|expected)(\.\w+)?$`)
	goIgnoredPathPattern = text.NewLazyRegexp(`(^|/)[._]`)
	// Files in these directories are not the project's tests, regardless of their names.
	nonTestDirPattern = text.NewLazyRegexp(`(^|/)(node_modules|vendor|src/main)/`)
)

// IsTestFile reports whether a test runner would run p.
func IsTestFile(p string) bool {
	if !containsTestKeyword(p) || nonTestDirPattern().MatchString(p) || FixturePattern().MatchString(p) || testHelperPattern().MatchString(p) {
		return false
	}
	if strings.HasSuffix(p, ".go") && goIgnoredPathPattern().MatchString(p) {
		return false
	}
	return getPathPatterns().testFile.MatchString(p) || testClassFilePattern().MatchString(p) && testDirPattern().MatchString(p) ||
		testLocationPattern().MatchString(p) && !helperFilePattern().MatchString(p)
}

// containsTestKeyword is a fast prefilter that avoids the regexps for most paths.
func containsTestKeyword(p string) bool {
	return slices.ContainsFunc([]string{"test", "Test", "spec", ".bats"}, func(s string) bool { return strings.Contains(p, s) })
}

// IsTestOrSupportFile reports whether p is a test, a test helper or a fixture.
func IsTestOrSupportFile(p string) bool {
	return IsTestFile(p) || path.Base(p) == "conftest.py" ||
		!nonTestDirPattern().MatchString(p) && (testDirPattern().MatchString(p) || testHelperPattern().MatchString(p) || FixturePattern().MatchString(p))
}

// TestLibraryPattern matches assertion libraries and test frameworks, which determine test results.
var TestLibraryPattern = text.NewLazyRegexp(`(^|[/@\s"])(testify|go-cmp|gomega|ginkgo|quicktest|gotest\.tools|jest|vitest|mocha|chai|expect|ava|tape?|typescript)([/+@\s"]|$)`)

type pathPatterns struct{ testFile, configFile, configDir *regexp.Regexp }

var getPathPatterns func() pathPatterns // set by Register

func compilePatterns() pathPatterns {
	compile := func(prefix, suffix string, getField func(Ecosystem) []string) *regexp.Regexp {
		return regexp.MustCompile(prefix + "(" + strings.Join(CollectField(getField), "|") + ")" + suffix)
	}
	return pathPatterns{
		compile("", "$", func(e Ecosystem) []string { return e.TestPatterns }),
		compile("^", "$", func(e Ecosystem) []string { return e.ConfigPatterns }),
		compile("(^|/)", "/", func(e Ecosystem) []string { return e.ConfigDirs }),
	}
}

// IsConfigFile reports whether p has the name of a file that configures checks.
func IsConfigFile(p string) bool { return getPathPatterns().configFile.MatchString(path.Base(p)) }

// IsInConfigDir reports whether p is in a directory that configures checks.
func IsInConfigDir(p string) bool { return getPathPatterns().configDir.MatchString(p) }

// globalSideEffectPattern matches code with which a test file can exit the process
// or modify shared state. A false positive only costs one extra run.
var globalSideEffectPattern = text.NewLazyRegexp(`(?m)func (TestMain|init)\(|^var .*\(|\b(_?exit|Exit|setattr|load_tests|pytest_plugins|defineProperty)\b|` +
	`sys\.(modules|path)|\.start\(\)|Object\.assign|\.only\b|^\s*(\w+(\.\w+|\[.*\])+|(?P<variable>\w+))\s*=[^=>]`)

func hasGlobalSideEffects(source string, assignsGlobals bool) bool {
	for _, m := range globalSideEffectPattern().FindAllStringSubmatch(source, -1) {
		variable := m[globalSideEffectPattern().SubexpIndex("variable")]
		local := variable != "" && (!assignsGlobals || text.ContainsWord(variable, "_ err got want"))
		if match := strings.TrimSpace(m[0]); !local && !strings.HasPrefix(match, "self.") && !strings.HasPrefix(match, "this.") {
			return true
		}
	}
	return false
}

// canDisableScriptTests is CanDisableTests for languages in which a helper can shadow a module.
func canDisableScriptTests(_, changed *FileIndex, p string) bool {
	return !IsTestFile(p) && path.Base(p) != "__init__.py" || hasGlobalSideEffects(changed.ReadText(p), false)
}
