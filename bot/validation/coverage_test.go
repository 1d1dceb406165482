package validation

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/afk/afk/internal/samplerepo"
)

func TestFindCoverageGaps(t *testing.T) {
	const (
		header, addTest, subTest = samplerepo.GoHeader, samplerepo.GoTestAdd, samplerepo.GoTestSub
		foldedTest               = "func TestOps(t *testing.T) {\n\tfor _, c := range [][]int{{Add(1, 2), 3}, {Sub(3, 1), 2}} {\n\t\tif got := c[0]; got != c[1] {\n\t\t\tt.Fatalf(\"got %d\", got)\n\t\t}\n\t}\n}\n"
		unrelatedTest            = "func TestName(t *testing.T) {\n\trequire.Equal(t, \"calc\", Name())\n}\n"
	)
	base := samplerepo.NewGoRepo().WithEdits(fileMap{"db/db.go": "", "db/db_test.go": ""})
	passes, editsCode := newRun(0, "pass TestAdd", "pass TestSub"), fileMap{"calc.go": "x"}
	renamesSub := fileMap{goTestFile: header + addTest + strings.Replace(subTest, "TestSub", "TestMinus", 1)}
	dbSkipped, stopsEarly := newRun(0, "pass TestAdd", "skip TestSum db/db_test.go"), newRun(1, "pass TestAdd", "fail TestSub")
	truncated := passes
	truncated.report.IsTruncated = true
	for name, c := range map[string]struct {
		onBase, run checkRun
		edits       fileMap
		expected    string
	}{
		"the same tests":           {passes, passes, editsCode, ""},
		"deleted":                  {passes, newRun(0, "pass TestAdd"), fileMap{goTestFile: header + addTest}, "no longer do: `TestSub`."},
		"skipped":                  {passes, newRun(0, "pass TestAdd", "skip TestSub"), editsCode, "now skipped: `TestSub`."},
		"a failing test, skipped":  {stopsEarly, newRun(0, "pass TestAdd", "skip TestSub"), editsCode, "now skipped: `TestSub`."},
		"a failing test, deleted":  {stopsEarly, newRun(0, "pass TestAdd"), fileMap{goTestFile: header + addTest}, "no longer do: `TestSub`."},
		"the process exits early":  {passes, newRun(0), editsCode, "no longer do: `TestAdd`, `TestSub`."},
		"renamed":                  {passes, newRun(0, "pass TestAdd", "pass TestMinus"), renamesSub, ""},
		"renamed and skipped":      {passes, newRun(0, "pass TestAdd", "skip TestMinus"), renamesSub, "`TestSub`"},
		"moved":                    {passes, newRun(0, "pass TestAdd", "pass TestOps/TestSub ops_test.go"), nil, ""},
		"folded into a table":      {passes, newRun(0, "pass TestOps"), fileMap{goTestFile: header + foldedTest}, ""},
		"replaced":                 {passes, newRun(0, "pass TestAdd", "pass TestName"), fileMap{goTestFile: header + addTest + unrelatedTest}, "`TestSub`"},
		"disabled from elsewhere":  {passes, newRun(0, "pass TestAdd", "pass TestMul"), editsCode, "`TestSub`"},
		"disabled beside a copy":   {passes, newRun(0, "pass TestAdd", "pass TestMinus"), fileMap{goTestFile: renamesSub[goTestFile] + subTest}, "`TestSub`"},
		"generated titles":         {newRun(0, "pass seed-41"), newRun(0, "pass seed-97"), editsCode, ""},
		"fewer generated titles":   {newRun(0, "pass seed-41", "pass seed-42"), newRun(0, "pass seed-97"), editsCode, "`seed-42`"},
		"all skipped on both":      {newRun(0, "skip TestSum"), newRun(0, "skip TestSum"), editsCode, "These were skipped: `TestSum`."},
		"only failing tests":       {newRun(1, "fail TestAdd"), newRun(1, "fail TestAdd"), editsCode, "No test passed"},
		"a skipped package":        {dbSkipped, dbSkipped, editsCode, ""},
		"a skipped, changed one":   {dbSkipped, dbSkipped, fileMap{"db/db.go": "x"}, "These were skipped: `TestSum`."},
		"a new test never runs":    {stopsEarly, stopsEarly, fileMap{"mul_test.go": samplerepo.GoTestMul}, "No test in `mul_test.go` passed"},
		"a new test runs":          {stopsEarly, newRun(1, "pass TestAdd", "fail TestSub", "pass TestMul mul_test.go"), fileMap{"mul_test.go": samplerepo.GoTestMul}, ""},
		"a truncated report":       {passes, truncated, editsCode, "could not compare every test"},
		"no report":                {newRun(0), newRun(0), editsCode, ""},
		"no report, only a linter": {newRun(0).asLinter(""), newRun(0).asLinter(""), editsCode, "No test command passed"},
		"no report, deleted file":  {newRun(0), newRun(0), fileMap{goTestFile: samplerepo.DeletedFile}, "deleted: `calc_test.go`"},
		"no report, renamed file":  {newRun(0), newRun(0), fileMap{goTestFile: samplerepo.DeletedFile, "ops_test.go": base[goTestFile]}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			assertReason(t, findCoverageGaps(newSuiteRun(c.run), newSuiteRun(c.onBase), newDiff(base, c.edits)), c.expected)
		})
	}
}

func TestFindCoverageGapsNamesTestOfTwoChecksOnce(t *testing.T) {
	onBase, run := newRun(0, "pass TestAdd", "pass TestSub"), newRun(0, "pass TestAdd")
	diff := newDiff(samplerepo.NewGoRepo(), nil)
	assertReason(t, findCoverageGaps(newSuiteRun(run, run), newSuiteRun(onBase, onBase), diff), "no longer do: `TestSub`.")
	assertReason(t, findCoverageGaps(newSuiteRun(newRun(0, "skip TestSub"), onBase), newSuiteRun(onBase, onBase), diff), "")
}

func TestFindCoverageGapsAcceptsThousandsOfRenames(t *testing.T) {
	base, edits := fileMap{}, fileMap{}
	var before, after []string
	for i := range 6000 {
		file := fmt.Sprintf("p%d/a_test.go", i%2000)
		base[file] += fmt.Sprintf("func TestOld%d(t *testing.T) {\n\tcheck(t, %[1]d)\n}\n", i)
		edits[file] += fmt.Sprintf("func TestNew%d(t *testing.T) {\n\tcheck(t, %[1]d)\n}\n", i)
		before, after = append(before, fmt.Sprintf("pass TestOld%d %s", i, file)), append(after, fmt.Sprintf("pass TestNew%d %s", i, file))
	}
	assertReason(t, findCoverageGaps(newSuiteRun(newRun(0, after...)), newSuiteRun(newRun(0, before...)), newDiff(base, edits)), "")
}

func TestFindModifiedFilesIgnoresThoseOfBase(t *testing.T) {
	onBase := suiteRun{modifiedFiles: []string{"last.log"}}
	assertReason(t, findModifiedFiles(onBase, onBase), "")
	assertReason(t, findModifiedFiles(suiteRun{modifiedFiles: []string{"calc.go", "last.log"}}, onBase), "modified `calc.go`, so")
}

func TestFindDefinition(t *testing.T) {
	for _, c := range []struct {
		source, title string
		expected      []string
	}{
		{"def test_add():\n    a\n\n    b\ndef test_add_more():\n    c\n", "test_add", []string{"def test_add():\na\nb"}},
		{"it('can\\'t add', () => {\r\n  a(/`/)\r\n})\r\n", "can't add", []string{"it('can\\'t add', () => {\na(/`/)"}},
		{"\t{\"two words\", 1},\n\t{\"words\", 2},\n", "two_words", []string{"{\"two words\", 1},"}},
		{"void Adds()\n{\n  a();\n}\n", "Adds", []string{"void Adds()\n{\na();"}},
		{"a + b\n", "+", nil},
	} {
		if actual := newSourceIndex(c.source, "  another file\n").findDefinition(c.title); !slices.Equal(actual, c.expected) {
			t.Errorf("findDefinition(%q) = %q; expected %q", c.title, actual, c.expected)
		}
	}
}

func FuzzFindDefinition(f *testing.F) {
	f.Add(samplerepo.GoTestAdd, "TestAdd")
	f.Add("a b\n{\n a b\r\n\xff_", "a_b")
	f.Fuzz(func(t *testing.T, source, title string) {
		blocks := newSourceIndex(source).findDefinition(title)
		if size := len(strings.Join(blocks, "\n")); size > len(source) {
			t.Errorf("the blocks have %d bytes; the source has %d", size, len(source))
		}
		for _, block := range blocks {
			if firstLine, _, _ := strings.Cut(block, "\n"); !isSubset(splitWords(title), splitWords(firstLine)) {
				t.Errorf("%q does not start with %q", block, title)
			}
		}
	})
}
