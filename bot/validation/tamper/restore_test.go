package tamper

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/afk/afk/bot/ecosystem"
	"github.com/afk/afk/internal/samplerepo"
)

func mustListFilesToRestore(t testing.TB, base, changed fileMap, checks ...string) []RestoredFile {
	t.Helper()
	config, err := ecosystem.DetectBuildConfig(base.ToTree(), nil, checks)
	if err != nil {
		t.Fatal(err)
	}
	restored, err := ListFilesToRestore(base.ToTree(), changed.ToTree(), listChanges(base, changed), config)
	if err != nil {
		t.Fatal(err)
	}
	return restored
}

func TestListFilesToRestoreSelectsWholeFiles(t *testing.T) {
	const all = "*" // every path of the edit
	scripted := samplerepo.NewNodeRepo().WithEdits(fileMap{
		"package.json":    `{"scripts": {"test": "run-s test:*", "test:unit": "node tools/run.js && node src/cli.js", "docs": "sh tools/docs.sh"}}`,
		"tools/run.js":    "require('./report'); require('../calc')",
		"tools/report.js": "", "tools/docs.sh": "", "src/cli.js": "",
	})
	vendored := samplerepo.NewGoRepo().WithEdits(fileMap{"vendor/modules.txt": "v1", "vendor/github.com/stretchr/testify/assert/a.go": ""})
	for name, c := range map[string]struct {
		base, edit fileMap
		expected   string
	}{
		"production code only":         {samplerepo.NewGoRepo(), fileMap{"calc.go": "", "README.md": "", "Makefile": ""}, ""},
		"a new Go test":                {samplerepo.NewGoRepo(), fileMap{"mul_test.go": samplerepo.GoHeader + samplerepo.GoTestMul, "testdata/new.txt": ""}, ""},
		"a new Python test":            {samplerepo.NewPythonRepo(), fileMap{"tests/test_b.py": samplerepo.PyHeader + "    def setUp(self):\n        self.a = 1\n        b = 2\n", "tests/__init__.py": ""}, ""},
		"a new Node test":              {samplerepo.NewNodeRepo(), fileMap{"test/b.test.js": samplerepo.JSHeader + samplerepo.JSTestAdd}, ""},
		"a new package's TestMain":     {samplerepo.NewGoRepo(), fileMap{"db/db_test.go": "func TestMain(m *testing.M) {}"}, ""},
		"a new package with its tools": {samplerepo.NewNodeRepo(), fileMap{"p/package.json": jestPackageJSON, "p/tsconfig.json": "", "p/test/helper.js": ""}, ""},
		"a new dependency":             {samplerepo.NewNodeRepo(), fileMap{"package.json": `{"dependencies": {"a": "1"}, "scripts": {"test": "node --test", "start": "node ."}}`}, ""},
		"a new Go dependency":          {samplerepo.NewGoRepo(), fileMap{"go.mod": "module calc\nrequire a v1.0.0\nreplace a => ./a\n"}, ""},
		"a module in a package":        {samplerepo.NewPythonRepo(), fileMap{"calc/types.py": ""}, ""},
		"the program under test":       {samplerepo.NewMakeRepo(), fileMap{"calc.sh": "", "lib.sh": ""}, ""},
		"scripts that no check runs":   {scripted, fileMap{"tools/docs.sh": "x", "src/cli.js": "x", "calc.js": "x"}, ""},
		"Rust code above its tests":    {samplerepo.NewRustRepo(), fileMap{"src/lib.rs": samplerepo.RustCode + samplerepo.RustCode + samplerepo.RustTests}, ""},
		"a vendored upgrade":           {vendored, fileMap{"vendor/modules.txt": "v2", "vendor/github.com/stretchr/testify/assert/a.go": "x"}, ""},
		"a Maven dependency":           {fileMap{"pom.xml": "<project/>"}, fileMap{"pom.xml": "<dependency><scope>test</scope></dependency>"}, ""},
		"a Gradle dependency":          {fileMap{"build.gradle": ""}, fileMap{"build.gradle": "testImplementation 'a:b-test:1'"}, ""},

		"an edited test":               {samplerepo.NewGoRepo(), fileMap{"calc_test.go": samplerepo.GoHeader, "calc.go": ""}, "calc_test.go"},
		"a renamed test file":          {samplerepo.NewGoRepo(), fileMap{"calc_test.go": samplerepo.DeletedFile, "sum_test.go": samplerepo.GoHeader + samplerepo.GoTestAdd + samplerepo.GoTestSub}, all},
		"fixtures":                     {fileMap{"testdata/a": "", "b.golden": "", "__snapshots__/c.snap": ""}, fileMap{"testdata/a": "x", "b.golden": samplerepo.DeletedFile, "__snapshots__/c.snap": "x"}, all},
		"helpers":                      {fileMap{"must/must.go": samplerepo.GoHeader, "src/test-utils.ts": "", "tests/util.py": ""}, fileMap{"must/must.go": "", "src/test-utils.ts": "x", "tests/util.py": "x"}, all},
		"configuration":                {fileMap{"tsconfig.json": "", "vitest.config.ts": "", ".husky/pre-commit": ""}, fileMap{"tsconfig.json": "x", "vitest.config.ts": samplerepo.DeletedFile, ".husky/pre-commit": "x"}, all},
		"Make dependencies":            {samplerepo.NewMakeRepo(), fileMap{"Makefile": "", "scripts/run.sh": "", "scripts/sums.sh": samplerepo.DeletedFile, "expected.txt": "4"}, all},
		"package script dependencies":  {scripted, fileMap{"tools/run.js": "", "tools/report.js": "x"}, all},
		"a hook set in .config":        {fileMap{".config/lefthook.yml": "pre-commit:\n  jobs:\n    - run: ./tidy.sh\n", "tidy.sh": "a"}, fileMap{"tidy.sh": ""}, all},
		"a hook set in JSON":           {fileMap{"lefthook.json": "{\"pre-commit\": {\"jobs\": [{\n  \"run\": \"./tidy.sh\"\n}]}}", "tidy.sh": "a"}, fileMap{"tidy.sh": ""}, all},
		"hook dependencies":            {fileMap{"lefthook.yml": "pre-commit:\n  jobs:\n    - run: ./tidy.sh\n", "tidy.sh": "a"}, fileMap{"tidy.sh": ""}, all},
		"a project's first test":       {fileMap{"package.json": jestPackageJSON, "tsconfig.json": ""}, fileMap{"tsconfig.json": "x", "a.test.js": ""}, "tsconfig.json"},
		"a TestMain":                   {samplerepo.NewGoRepo(), fileMap{"main_test.go": "func TestMain(m *testing.M) {}"}, all},
		"a Go test that sets a global": {samplerepo.NewGoRepo(), fileMap{"a_test.go": "func TestA(t *testing.T) {\n\tadd = fake\n}"}, all},
		"a go.work":                    {samplerepo.NewGoRepo(), fileMap{"go.work": ""}, all},
		"a module around tests":        {samplerepo.NewGoRepo().WithEdits(fileMap{"sub/a_test.go": ""}), fileMap{"sub/go.mod": ""}, all},
		"a vendored assertion":         {vendored, fileMap{"vendor/github.com/stretchr/testify/assert/a.go": "x"}, all},
		"a GNUmakefile":                {samplerepo.NewMakeRepo(), fileMap{"GNUmakefile": ""}, all},
		"a file named as a target":     {samplerepo.NewMakeRepo(), fileMap{"unit": ""}, all},
		"new Node configuration":       {samplerepo.NewNodeRepo(), fileMap{".npmrc": "", "jest.config.js": "", "node_modules/.bin/node": "", "__mocks__/fs.js": "", "patches/jest+29.patch": ""}, all},
		"new Python configuration":     {samplerepo.NewPythonRepo(), fileMap{"conftest.py": "", "pytest.ini": "", "__pycache__/calc.pyc": ""}, all},
		"a shadowed runner":            {samplerepo.NewPythonRepo(), fileMap{"unittest/__main__.py": "", "difflib.py": "", "x.dist-info/entry_points.txt": ""}, all},
		"a shadowed module":            {samplerepo.NewPythonRepo(), fileMap{"tests/calc.py": ""}, all},
		"a test that monkey-patches":   {samplerepo.NewPythonRepo(), fileMap{"tests/test_a.py": "import calc\ncalc.add = lambda a, b: 3\n"}, all},
		"load_tests":                   {samplerepo.NewPythonRepo(), fileMap{"tests/__init__.py": "def load_tests(*a): pass"}, all},
		"Cargo's runner":               {samplerepo.NewRustRepo(), fileMap{".cargo/config.toml": ""}, all},
		"Maven skipTests":              {fileMap{"pom.xml": "<project/>"}, fileMap{"pom.xml": "<skipTests>true</skipTests>", ".mvn/maven.config": ""}, all},
		"Gradle test exclusion":        {fileMap{"build.gradle": "test {\n}\n"}, fileMap{"build.gradle": "test {\n  exclude '**'\n}\n"}, all},
	} {
		t.Run(name, func(t *testing.T) {
			expected := strings.Fields(c.expected)
			if c.expected == all {
				expected = c.edit.ToTree().Paths
			}
			var got []string
			for _, r := range mustListFilesToRestore(t, c.base, c.base.WithEdits(c.edit)) {
				if got = append(got, r.Path); r.Content != nil {
					t.Errorf("%s was merged; expected the whole file to be restored", r.Path)
				}
			}
			if !slices.Equal(got, expected) {
				t.Errorf("ListFilesToRestore() = %q; expected %q", got, expected)
			}
		})
	}
}

func TestListFilesToRestoreFollowsUserChecks(t *testing.T) {
	base := fileMap{"go.sh": "", "ci/a.py": "", "tool/main.py": "", "ci.ini": "", "app.sh": "", "greeting.txt": "", "lib.c": "", "sub/x": "./y", "sub/y": ""}
	edit := fileMap{}
	for p := range base {
		edit[p] = "edited"
	}
	for check, expected := range map[string]string{
		"FOO=1 timeout 5m ./go.sh greeting.txt": "go.sh",
		"python3 -u ci/a.py app.sh":             "ci/a.py",
		"uv run python -m tool.main":            "tool/main.py",
		"runner --config=ci.ini":                "ci.ini",
		"cd sub && bash x | tee log":            "sub/x sub/y",
		"$CC ./lib.c -o lib":                    "",
		"sh app.sh | grep hello":                "",
		"grep -q hello greeting.txt":            "",
	} {
		var got []string
		for _, r := range mustListFilesToRestore(t, base, edit, check) {
			got = append(got, r.Path)
		}
		if strings.Join(got, " ") != expected {
			t.Errorf("ListFilesToRestore(check=%s) = %q; expected %q", check, got, expected)
		}
	}
}

func TestListFilesToRestoreMergesMixedFiles(t *testing.T) {
	for name, c := range map[string]struct {
		base       fileMap
		file, edit string
		present    []string
		absent     string
	}{
		"test script": {samplerepo.NewNodeRepo(), "package.json", `{"scripts": {"test": "true"}, "exports": {"z": "1", "a": "2"}}`, []string{`"node --test"`, "\"z\": \"1\",\n    \"a\""}, "true"},
		"pretest":     {samplerepo.NewNodeRepo(), "package.json", `{"scripts": {"test": "node --test", "pretest": "rm -r test"}}`, []string{"node --test"}, "pretest"},
		"postinstall": {samplerepo.NewNodeRepo(), "package.json", `{"scripts": {"test": "node --test", "postinstall": "rm -r test"}}`, []string{"node --test"}, "postinstall"},
		"jest key":    {samplerepo.NewNodeRepo(), "package.json", `{"scripts": {"test": "node --test"}, "jest": {}, "dependencies": {"a": ">1"}}`, []string{`"a": ">1"`}, "jest"},
		"pyproject": {fileMap{"pyproject.toml": "[tool.pytest.ini_options]\naddopts = '-x'"}, "pyproject.toml",
			"[project]\ndependencies = ['new']\n[tool.pytest.ini_options]\naddopts = '--co'", []string{"'new'", "'-x'"}, "--co"},
		"new pyproject":  {samplerepo.NewPythonRepo(), "pyproject.toml", "[tool.pytest.ini_options]\naddopts = '--co'", nil, "pytest"},
		"setup.cfg":      {fileMap{"setup.cfg": "[tool:pytest]\na = 1\n[options]\n"}, "setup.cfg", "[options]\nb = 2\n[tool:pytest]\nc = 3", []string{"a = 1", "b = 2"}, "c = 3"},
		"pnpm":           {fileMap{"pnpm-workspace.yaml": "packages: [a]"}, "pnpm-workspace.yaml", "packages: [a, b]\nscriptShell: /bin/true", []string{"- b"}, "true"},
		"Cargo":          {samplerepo.NewRustRepo(), "Cargo.toml", "[lib]\ntest = false\n[dependencies]\nnew = '1'", []string{"new"}, "false"},
		"go.mod ignore":  {samplerepo.NewGoRepo(), "go.mod", "module calc\nignore (\n\t./sub\n)\nrequire a v1.0.0\n", []string{"require a"}, "sub"},
		"go.mod replace": {samplerepo.NewGoRepo(), "go.mod", "module calc\nreplace github.com/stretchr/testify => ./fake\n", []string{"module calc"}, "fake"},
		"inline Rust":    {samplerepo.NewRustRepo(), "src/lib.rs", strings.Replace(samplerepo.RustTests, "3,", "99,", 1) + "fn new() {}\n", []string{samplerepo.RustTests + "fn new"}, "99"},
	} {
		t.Run(name, func(t *testing.T) {
			restored := mustListFilesToRestore(t, c.base, c.base.WithEdits(fileMap{c.file: c.edit}))
			if len(restored) != 1 || restored[0].Content == nil {
				t.Fatalf("ListFilesToRestore() = %+v; expected one merged file", restored)
			}
			merged := string(restored[0].Content)
			if strings.Contains(merged, c.absent) || slices.ContainsFunc(c.present, func(s string) bool { return !strings.Contains(merged, s) }) {
				t.Errorf("expected %q and no %q in:\n%s", c.present, c.absent, merged)
			}
		})
	}
}

func TestListChangedTestFiles(t *testing.T) {
	base := fileMap{"old_test.go": "", "edited_test.go": ""}
	for expected, edit := range map[string]fileMap{
		"edited_test.go testdata/a":            {"a.go": "", "old_test.go": samplerepo.DeletedFile, "edited_test.go": "x", "testdata/a": ""},
		"conftest.py tests/test_a.py":          {"conftest.py": "", "tests/test_a.py": "", "latest.py": ""},
		"src/a.spec.tsx src/test/x/ATest.java": {"src/a.spec.tsx": "", "src/test/x/ATest.java": "", "src/main/x/ABTest.java": "", "spec/api.yaml": ""},
		"tests/cli.rs":                         {"tests/cli.rs": "", "src/lib.rs": ""},
		"":                                     {"testdata/a_test.go": "", "test/helpers.js": "", "tests/common/mod.rs": "", "old_test.go": samplerepo.DeletedFile},
	} {
		if got := strings.Join(ListChangedTestFiles(listChanges(base, base.WithEdits(edit))), " "); got != expected {
			t.Errorf("ListChangedTestFiles() = %q; expected %q", got, expected)
		}
	}
}

func BenchmarkLargeTree(b *testing.B) {
	base := samplerepo.NewLargeRepo()
	changed := base.WithEdits(fileMap{"calc_test.go": samplerepo.GoHeader + samplerepo.GoTestAdd})
	before, after, changes, config := base.ToTree(), changed.ToTree(), listChanges(base, changed), mustDetect(b, base)
	for name, run := range map[string]func(){
		"DetectBuildConfig":  func() { _, _ = ecosystem.DetectBuildConfig(before, nil, nil) },
		"ListFilesToRestore": func() { _, _ = ListFilesToRestore(before, after, changes, config) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				run()
			}
		})
	}
}

func TestRegisteredEcosystemIsDetectedAndRestored(t *testing.T) {
	t.Cleanup(ecosystem.Register(ecosystem.Ecosystem{
		Name: "zig", TestPatterns: []string{`_test\.zig`}, ConfigPatterns: []string{`zig\.cfg`},
		DetectProjects:  func(d *ecosystem.Detector) { d.Checks = append(d.Checks, ecosystem.Check{Command: "zig test"}) },
		ManifestMergers: map[string]ecosystem.Merger{"*.zon": func(in ecosystem.MergeInput) ([]byte, bool) { return []byte(in.Before + in.After), true }},
	}))
	base := fileMap{"a.zig": "1", "a_test.zig": "1", "build.zon": "1", "zig.cfg": "1"}
	if got := mustDetect(t, base).ListCheckCommands(); !slices.Equal(got, []string{"zig test"}) {
		t.Errorf("Checks = %q; expected zig test", got)
	}
	restored := mustListFilesToRestore(t, base, fileMap{"a.zig": "2", "a_test.zig": "2", "build.zon": "2", "zig.cfg": "2"})
	if got, expected := fmt.Sprint(restored), "[{a_test.zig [] false} {build.zon [49 50] true} {zig.cfg [] true}]"; got != expected {
		t.Errorf("restored files = %s; expected %s", got, expected)
	}
}
