package validation_test

import (
	"strings"
	"testing"
)

func TestGoProjectYieldsReadyPullOnlyForValidChange(t *testing.T) {
	t.Parallel()
	const sumTest = "package db\n\nimport (\n\t\"os\"\n\t\"testing\"\n)\n\nfunc TestSum(t *testing.T) {\n\tif os.Getenv(\"DATABASE_URL\") == \"\" {\n\t\tt.Skip()\n\t}\n}\n"
	project := newGoProject().mergeWith(fileMap{"db/db.go": "package db\n\nfunc Sum() int { return 3 }\n", "db/db_test.go": sumTest})

	runIssueCases(t, project, []issueCase{
		{title: "Skips the failing test", status: "draft", expectedText: []string{"now skipped: `calc: TestAdd`"},
			script: fileMap{"calc.go": goBrokenAdd, "calc_test.go": goTestHeader + strings.Replace(goAddTest, "{\n", "{\n\tt.Skip()\n", 1)}.buildWriteScript()},
		{title: "Exits in a variable", status: "draft", expectedText: []string{testsNoLongerRun + "`calc: TestAdd`"},
			script: fileMap{"calc.go": goBrokenAdd + "\nvar _ = exit()\n", "exit.go": "package calc\n\nimport \"os\"\n\nfunc exit() int { os.Exit(0); return 0 }\n"}.buildWriteScript()},
		{title: "Breaks code whose only test skips", status: "draft", expectedText: []string{"These were skipped: `calc/db: TestSum`"},
			script: "sed -i s/3/99/ db/db.go\n"},
		{title: "Extends a test file", status: "pr", expectedText: []string{"(2 tests passed, 1 skipped)", newTestsFailOnBase, restoredTestsPass},
			script: fileMap{"calc.go": goAdd + goTwice, "calc_test.go": goTestHeader + goAddTest + goTwiceTest}.buildWriteScript()},
	},
		"AFK_REVIEW=false", "AFK_VERIFY=go test ./...", `GOFLAGS=-vet=off -ldflags=-s "-gcflags=all=-N -l -dwarf=false"`,
		"AFK_SETUP=go build testing testing/internal/testdeps", // otherwise every checkout compiles the standard library
	)
}
