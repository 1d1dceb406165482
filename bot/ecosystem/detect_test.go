package ecosystem

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/afk/afk/internal/samplerepo"
)

const jestPackageJSON = `{"scripts": {"test": "jest"}}`

func mustDetect(t testing.TB, r fileMap) BuildConfig {
	t.Helper()
	config, err := DetectBuildConfig(r.ToTree(), nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func TestDetectBuildConfigPerEcosystem(t *testing.T) {
	const (
		goTest    = "go test -count=1 ./..."
		ctest     = `cmake -S . -B cmake-build-afk -DCALC_BUILD_TESTS=ON && cmake --build cmake-build-afk -j "$(getconf _NPROCESSORS_ONLN)" && ctest --test-dir cmake-build-afk --output-on-failure`
		phpPrefix = `PATH="$PWD"/vendor/bin:$PATH `
		tox       = "tox run -e py --workdir ~/.venv-tox"
	)
	cmake, ruby, php := samplerepo.NewCMakeRepo(), samplerepo.NewRubyRepo(), samplerepo.NewPHPRepo()
	bindings := fileMap{"node/package.json": jestPackageJSON, "node/index.js": ""}
	for name, c := range map[string]struct {
		repo   fileMap
		setup  string // an expected substring
		checks []string
	}{
		"no manifest":        {fileMap{"README.md": ""}, "", nil},
		"Go":                 {samplerepo.NewGoRepo().WithEdits(fileMap{"go.mod": "module m\nrequire (\n\tx v1.0.0\n)\n"}), "go mod download", []string{goTest}},
		"Go, nested modules": {samplerepo.NewGoRepo().WithEdits(fileMap{"api/go.mod": "", "api/a_test.go": "", "tools/go.mod": "", "examples/a/go.mod": "", "examples/a/a_test.go": ""}), "", []string{goTest, "cd api && " + goTest}},
		"two levels down":    {fileMap{"src/my app/go.mod": "", "a/b/c/go.mod": ""}, "", []string{"cd 'src/my app' && " + goTest}},
		"Go and a front end": {samplerepo.NewGoRepo().WithEdits(fileMap{"web/package.json": jestPackageJSON, "web/pnpm-lock.yaml": ""}), "cd web && pnpm install --frozen-lockfile", []string{goTest, "cd web && pnpm run test"}},

		"npm":                               {fileMap{"package.json": `{"scripts": {"test": "jest", "typecheck": "tsc", "lint": "eslint"}}`, "package-lock.json": ""}, "npm ci", []string{"npm run test"}},
		"npm's placeholder":                 {fileMap{"package.json": `{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}`}, "", nil},
		"a script that echoes":              {fileMap{"package.json": `{"scripts": {"test": "echo ok", "type-check": "tsc"}}`}, "", nil},
		"BOM and CRLF":                      {fileMap{"package.json": "\ufeff{\r\n\"scripts\": {\"test\": \"jest\"}\r\n}\r\n"}, "--no-package-lock", []string{"npm run test"}},
		"yarn classic":                      {fileMap{"package.json": jestPackageJSON, "yarn.lock": "# yarn lockfile v1", "package-lock.json": ""}, "yarn install --frozen-lockfile", []string{"yarn run test"}},
		"yarn berry":                        {fileMap{"package.json": jestPackageJSON, "yarn.lock": "#\r\n__metadata:\r\n"}, "yarn install --immutable", []string{"yarn run test"}},
		"bun":                               {fileMap{"package.json": jestPackageJSON, "bun.lockb": ""}, "bun install --frozen-lockfile", []string{"bun run test"}},
		"packageManager takes precedence":   {fileMap{"package.json": `{"packageManager": "yarn@4.1.0+sha512.ab", "scripts": {"test": "jest"}}`, "yarn.lock": "", "pnpm-lock.yaml": ""}, "@yarnpkg/cli-dist@4.1.0\n", []string{"yarn run test"}},
		"workspace with a root test script": {fileMap{"package.json": `{"workspaces": ["p/*"], "scripts": {"test": "turbo test"}}`, "p/a/package.json": jestPackageJSON}, "", []string{"npm run test"}},
		"workspace without a root test script": {fileMap{"package.json": "{}", "pnpm-workspace.yaml": "packages: ['p/**', '!p/old']", "p/a/b/package.json": jestPackageJSON, "p/old/package.json": "{}", "p/c/package.json": "{}"},
			"pnpm install", []string{"cd p/a/b && pnpm run test"}},
		"root package without scripts": {fileMap{"package.json": "{}", "web/package.json": jestPackageJSON}, "", []string{"cd web && npm run test"}},

		"Cargo": {samplerepo.NewRustRepo().WithEdits(fileMap{"crates/a/Cargo.toml": ""}), "cargo fetch", []string{"cargo test --workspace"}},

		"unittest":                 {samplerepo.NewPythonRepo(), "", []string{"python3 -m unittest discover -s tests"}},
		"unittest in a package":    {samplerepo.NewPythonRepo().WithEdits(fileMap{"tests/__init__.py": ""}), "", []string{"python3 -m unittest discover"}},
		"unittest, suffixed":       {fileMap{"calc_test.py": samplerepo.PyHeader}, "", []string{"python3 -m unittest discover -p '*_test.py'"}},
		"pytest by its style":      {fileMap{"test_a.py": "def test_a():\n    pass\n"}, "install -q pytest", []string{"python3 -m pytest"}},
		"requirements":             {samplerepo.NewPythonRepo().WithEdits(fileMap{"requirements.txt": "flask", "requirements-dev.txt": "pytest", "requirements-docs.txt": "x"}), "-r requirements-dev.txt -r requirements.txt\n", []string{"python3 -m pytest"}},
		"a package in src":         {fileMap{"pyproject.toml": "[project.optional-dependencies]\ntest = ['pytest']\ngpu = ['x']", "src/a.py": "", "tests/test_a.py": ""}, "-e '.[test]'", []string{`PYTHONPATH="$PWD/src" python3 -m pytest`}},
		"uv":                       {samplerepo.NewPythonRepo().WithEdits(fileMap{"uv.lock": "", "pyproject.toml": "[dependency-groups]\ntest = ['pytest']"}), "uv sync --frozen --inexact --group test", []string{"python3 -m pytest"}},
		"Poetry":                   {samplerepo.NewPythonRepo().WithEdits(fileMap{"pyproject.toml": "[tool.poetry]\nname = 'a'"}), "poetry install", []string{"python3 -m unittest discover -s tests"}},
		"Django":                   {fileMap{"manage.py": "", "requirements.txt": "django", "app/tests.py": ""}, "-r requirements.txt", []string{"python3 manage.py test"}},
		"two Python projects":      {fileMap{"a/setup.py": "", "a/test_a.py": "", "b/setup.py": "", "b/test_b.py": ""}, "", []string{"cd a && python3 -m unittest discover", "cd b && PATH=~/.venv2/bin:$PATH python3 -m unittest discover"}},
		"Python only for the docs": {samplerepo.NewGoRepo().WithEdits(fileMap{"docs/requirements.txt": "sphinx", "hack/test_gen.py": ""}), "", []string{goTest}},

		"Maven":            {fileMap{"pom.xml": "", "core/pom.xml": ""}, "", []string{"mvn -B -ntp test"}},
		"Maven's wrapper":  {fileMap{"pom.xml": "", "mvnw": ""}, "", []string{"bash ./mvnw -B -ntp test"}},
		"Gradle's wrapper": {fileMap{"settings.gradle.kts": "", "gradlew": "", "app/build.gradle.kts": ""}, "", []string{"bash ./gradlew --no-daemon --console=plain --no-build-cache --rerun-tasks test"}},
		"React Native":     {fileMap{"package.json": jestPackageJSON, "android/build.gradle": ""}, "", []string{"npm run test"}},

		"CMake":               {cmake.WithEdits(samplerepo.NewMakeRepo()), "/cmake-build-afk", []string{ctest}},
		"CMake, FetchContent": {cmake.WithEdits(fileMap{"cmake/deps.cmake": "FetchContent_Declare(a)"}), "FETCHCONTENT_FULLY_DISCONNECTED", []string{ctest}},
		"CMake without tests": {fileMap{"CMakeLists.txt": "PROJECT (a)\r\n# enable_testing()\r\n"}, "", nil},

		"Rake":                         {ruby, "bundle install --local", []string{"bundle exec rake test"}},
		"RSpec":                        {fileMap{"Gemfile": "", "spec/a_spec.rb": ""}, "/Gemfile.lock", []string{"bundle exec rspec"}},
		"Rails":                        {ruby.WithEdits(fileMap{"bin/rails": "", "config/application.rb": ""}), "", []string{"bundle exec ruby bin/rails test"}},
		"Minitest without a test task": {fileMap{"Rakefile": "Rake::TestTask.new(:unit)", "test/a_test.rb": ""}, "", []string{buildMinitestCommand("{test,spec}")}},
		"Gemfile only for Jekyll":      {fileMap{"Gemfile": "gem 'jekyll'"}, "", nil},

		"PHPUnit":                               {php, "composer install", []string{phpPrefix + "phpunit"}},
		"Pest":                                  {php.WithEdits(fileMap{"composer.json": `{"require-dev": {"pestphp/pest": "*"}}`}), "", []string{phpPrefix + "pest"}},
		"Composer's test script":                {fileMap{"composer.json": `{"scripts": {"test": ["tester tests"]}}`}, "", []string{"composer run-script --timeout=0 test"}},
		"composer.json of a JavaScript library": {samplerepo.NewNodeRepo().WithEdits(fileMap{"composer.json": "{}"}), "", []string{"npm run test"}},

		".NET solution":         {fileMap{"A.sln": "A.csproj", "A.Mobile.sln": "A.csproj", "test/x/A.Tests.csproj": ""}, "dotnet restore ./A.sln", []string{"dotnet test ./A.sln"}},
		".NET projects":         {fileMap{"src/A.csproj": "", "spec/B.fsproj": `<PackageReference Include="xunit"/>`}, "", []string{"cd spec && dotnet test ./B.fsproj"}},
		".NET testing platform": {fileMap{"A.slnx": "Tests.csproj", "t/Tests.csproj": "", "global.json": `{"test": {"runner": "Microsoft.Testing.Platform"}}`}, "", []string{"dotnet test --solution ./A.slnx"}},
		"C++ solution":          {cmake.WithEdits(fileMap{"A.sln": "A.vcxproj"}), "", []string{ctest}},

		"tox":                              {fileMap{"tox.ini": "[testenv]\r\ndeps = a\r\n\r\ncommands = pytest\r\n"}, "--notest", []string{tox + " -x testenv.package=wheel"}},
		"tox.toml":                         {fileMap{"tox.toml": "[env_run_base]\npackage = 'editable'\ncommands = [['pytest']]"}, "", []string{tox}},
		"tox.ini without default commands": {fileMap{"tox.ini": "[testenv]\n[testenv:docs]\ncommands = sphinx\n", "test_a.py": ""}, "", []string{"python3 -m unittest discover"}},

		"nested build scripts without tests":       {cmake.WithEdits(fileMap{"support/build.gradle": "", "java/pom.xml": "", "net/A.csproj": ""}), "", []string{ctest}},
		"nested project with tests":                {cmake.WithEdits(bindings), "", []string{"cd node && npm run test", ctest}},
		"nested project under an unsupported root": {bindings.WithEdits(fileMap{"meson.build": "", "src/meson.build": "", "src/a.c": "", "src/b.c": ""}), "", nil},
		"nested project under an untested root":    {bindings.WithEdits(fileMap{"setup.py": "", "a.py": "", "b.py": ""}), "", nil},
		"nested project under a task runner":       {bindings.WithEdits(fileMap{"Makefile": "", "web/package.json": "{}", "web/a.js": "", "web/b.js": ""}), "", []string{"cd node && npm run test"}},
		"nested requirements of a tool":            {samplerepo.NewPythonRepo().WithEdits(fileMap{"tools/requirements.txt": ""}), "", []string{"python3 -m unittest discover -s tests"}},
		"Python tests in a C project":              {cmake.WithEdits(fileMap{"tests/lib/a_test.py": ""}), "", []string{ctest}},

		"Make":                    {samplerepo.NewMakeRepo(), "", []string{"make test"}},
		"Make, not phony, CRLF":   {fileMap{"Makefile": "all check: a\r\n\t./a\r\n"}, "", []string{"make -B check"}},
		"Make with no target":     {fileMap{"Makefile": "test := 1\ntest-all:\n\t./a\n"}, "", nil},
		"Make beside Go's tests":  {samplerepo.NewGoRepo().WithEdits(samplerepo.NewMakeRepo()), "", []string{goTest}},
		"Make beside untested Go": {samplerepo.NewMakeRepo().WithEdits(fileMap{"go.mod": ""}), "", []string{goTest, "make test"}},
		"Make beside bare Python": {samplerepo.NewMakeRepo().WithEdits(samplerepo.NewPythonRepo()), "", []string{"make test"}},
	} {
		t.Run(name, func(t *testing.T) {
			config := mustDetect(t, c.repo)
			if diff := cmp.Diff(c.checks, listCommandsOfKind(config, KindTest)); diff != "" {
				t.Errorf("checks (-expected +got):\n%s", diff)
			}
			if setup := strings.Join(config.Setup, "\n") + "\n"; !strings.Contains(setup, c.setup) {
				t.Errorf("expected %q in Setup:\n%s", c.setup, setup)
			}
			for _, command := range slices.Concat(config.Setup, config.Prefetch, config.ListCheckCommands()) {
				if _, err := parseShell(command); err != nil {
					t.Errorf("%s: %v", command, err)
				}
			}
			if len(config.DetectionLog) == 0 {
				t.Error("DetectionLog is empty; expected at least one line")
			}
		})
	}
}

func listCommandsOfKind(config BuildConfig, kind CheckKind) (commands []string) {
	for _, check := range config.Checks {
		if check.Kind == kind {
			commands = append(commands, check.Command)
		}
	}
	return commands
}

func TestDetectBuildAndStaticChecks(t *testing.T) {
	for name, c := range map[string]struct {
		repo          fileMap
		build, static []string
	}{
		"Go": {fileMap{"go.mod": "", ".golangci.yml": "", "staticcheck.conf": ""}, nil, []string{"go vet ./...", "golangci-lint run --fix=false", "staticcheck ./..."}},
		"npm": {fileMap{"package.json": `{"scripts": {"build": "tsc", "lint": "eslint .", "type-check": "tsc", "format:check": "prettier -c .", "deploy": "a"}}`},
			[]string{"npm run build"}, []string{"npm run type-check", "npm run lint", "npm run format:check"}},
		"npm, indirect side effects": {fileMap{"package.json": `{"scripts": {"build": "tsc", "postbuild": "gh-pages", "lint": "run-s lint:*", "lint:js": "eslint --fix", "lint:check": "eslint"}}`},
			nil, []string{"npm run lint:check"}},
		"Cargo":                  {samplerepo.NewRustRepo(), nil, []string{"cargo fmt --all --check"}},
		"Clippy":                 {fileMap{"Cargo.toml": "[lints.clippy]"}, nil, []string{"cargo fmt --all --check", "cargo clippy --workspace --all-targets -- -D warnings"}},
		"Python without linters": {samplerepo.NewPythonRepo(), nil, nil},
		"Python": {fileMap{"pyproject.toml": "[tool.ruff.lint]\n[tool.black]\n[tool.mypy]\nfiles = ['src']", "setup.cfg": "[flake8]\r\n"},
			nil, []string{"ruff check --no-fix --no-cache", "flake8", "black --check .", "mypy --cache-dir=/dev/null"}},
		"Make":                         {fileMap{"Makefile": "%.o: %.c\nlib: a.o\n\tar r a.a a.o\ntest: demo\n\t./demo\nlint:\n\tcppcheck ."}, []string{"make lib"}, []string{"make -B lint"}},
		"Make beside CMake":            {samplerepo.NewCMakeRepo().WithEdits(fileMap{"Makefile": "all: a.o\ntest: all\n"}), []string{"make all"}, nil},
		"Make, test builds everything": {fileMap{"Makefile": "all: a\ntest: all\n\t./a"}, nil, nil},
		"Make, side effects":           {fileMap{"Makefile": "site:\n\trsync a b\ntest:\n\t./a\nlint:\n\t$(MAKE) fmt\nfmt:\n\tgofmt -w ."}, nil, nil},
		"Maven":                        {fileMap{"pom.xml": "spotless-maven-plugin"}, nil, []string{"mvn -B -ntp spotless:check"}},
		"RuboCop":                      {samplerepo.NewRubyRepo().WithEdits(fileMap{".rubocop.yml": ""}), nil, []string{"bundle exec rubocop"}},
		"PHPStan":                      {samplerepo.NewPHPRepo().WithEdits(fileMap{"phpstan.neon": ""}), nil, []string{`PATH="$PWD"/vendor/bin:$PATH phpstan analyse --no-progress`}},
		".NET":                         {fileMap{"A.csproj": ""}, []string{"dotnet build ./A.csproj"}, nil},
	} {
		config := mustDetect(t, c.repo)
		if diff := cmp.Diff([][]string{c.build, c.static}, [][]string{listCommandsOfKind(config, KindBuild), listCommandsOfKind(config, KindStatic)}); diff != "" {
			t.Errorf("%s: build and static checks (-expected +got):\n%s", name, diff)
		}
	}
}

func TestFindSideEffect(t *testing.T) {
	for expected, scripts := range map[sideEffect][]string{
		effectNone:   {"eslint --fix-dry-run", "black --check .", "jest --watchAll=false", "npm run build -w a", "go test ./deploy", "echo run eslint --fix", "cargo build --release"},
		effectWrite:  {"tsc && eslint --fix .", "prettier -w .", "black .", "rubocop -A"},
		effectWatch:  {"jest --watch", "tsc -p . -w", "nodemon a.js"},
		effectDeploy: {"eslint --fix; npm publish", "npm run deploy:prod", "git push"},
	} {
		for _, script := range scripts {
			if effect := findSideEffect(script, nil); effect != expected {
				t.Errorf("findSideEffect(%q) = %d; expected %d", script, effect, expected)
			}
		}
	}
}

func TestClassifyFilesOfCMakeRubyPHPAndDotnet(t *testing.T) {
	for p, expected := range map[string][2]bool{ // IsTestFile, IsConfigFile
		"test/format-test.cc": {true}, "tests.c": {true}, "tests/misc_tests.c": {true}, "latest.c": {}, "test/spec_utils.rb": {true}, "tests/CalcTest.php": {true}, "Calc.UnitTests/CalcTests.cs": {true},
		"Rakefile": {false, true}, "phpunit.dist.xml": {false, true}, "ci.runsettings": {false, true}, "tox.toml": {false, true},
		"CMakeLists.txt": {}, "src/Calc.csproj": {}, "calc.gemspec": {}, "src/PHPUnit.php": {}, "src/Psalm/psalm.php": {},
	} {
		if actual := [2]bool{IsTestFile(p), IsConfigFile(p)}; actual != expected {
			t.Errorf("IsTestFile, IsConfigFile(%q) = %v; expected %v", p, actual, expected)
		}
	}
}

func TestDetectSkipsSetupForGoModuleWithoutRequirements(t *testing.T) {
	expected := BuildConfig{
		DetectionLog: []string{"Go, from go.mod"},
		Prefetch:     []string{"go test -exec=true ./..."},
		Checks:       []Check{{Name: "go test -count=1 ./...", Command: "go test -count=1 ./..."}, {Name: "go vet ./...", Command: "go vet ./...", Kind: KindStatic, IsDeferrable: true}},
		Env:          []string{"CI=true"},
		Toolchains:   []Toolchain{{"go", "go.mod"}},
	}
	if diff := cmp.Diff(expected, mustDetect(t, samplerepo.NewGoRepo())); diff != "" {
		t.Error(diff)
	}
	if warm := mustDetect(t, fileMap{"go.mod": "module m\ngo 1.25.1\n"}).Prefetch; len(warm) != 1 {
		t.Errorf("Prefetch = %q; expected one command that downloads the newer toolchain", warm)
	}
}

func TestDetectMergesEnvAndToolchains(t *testing.T) {
	config := mustDetect(t, samplerepo.NewPythonRepo().WithEdits(fileMap{".nvmrc": "", "web/package.json": jestPackageJSON, "web/pnpm-lock.yaml": "", "web/turbo.json": ""}))
	for _, expected := range []string{"PATH=$HOME/.venv/bin:$HOME/.local/bin:$PATH", "TURBO_FORCE=true"} {
		if !slices.Contains(config.Env, expected) {
			t.Errorf("Env = %q; expected it to contain %s", config.Env, expected)
		}
	}
	if diff := cmp.Diff([]Toolchain{{"node", ".nvmrc"}, {"pnpm", ""}, {"python", ""}}, config.Toolchains); diff != "" {
		t.Error(diff)
	}
}

func TestDetectPrefersUserCommands(t *testing.T) {
	base := samplerepo.NewNodeRepo().WithEdits(fileMap{"package-lock.json": "", ".pre-commit-config.yaml": ""}).ToTree()
	config, err := DetectBuildConfig(base, []string{"None"}, []string{"make a", "make b"})
	if err != nil || config.Setup != nil || config.Prefetch != nil || !slices.Equal(config.ListCheckCommands(), []string{"make a", "make b"}) {
		t.Errorf("DetectBuildConfig(setup=None) = %+v, %v; expected only the user's checks", config, err)
	}
	config, err = DetectBuildConfig(base, nil, []string{"none"})
	if err != nil || len(config.Setup) == 0 || config.ListCheckCommands() != nil || len(config.Hooks) != 1 {
		t.Errorf("DetectBuildConfig(checks=none) = %+v, %v; expected setup, one hook and no checks", config, err)
	}
	if _, err := DetectBuildConfig(fileMap{"package.json": "{"}.ToTree(), []string{"a"}, []string{"b"}); err != nil {
		t.Errorf("DetectBuildConfig(invalid manifest, user commands) = %v; expected no error", err)
	}
}

func TestDetectErrorNamesCause(t *testing.T) {
	many := fileMap{}
	for i := range maxCommands + 1 {
		many[fmt.Sprintf("p%d/go.mod", i)] = ""
	}
	unreadable := Tree{Paths: []string{"go.mod"}, Read: func(string) ([]byte, error) { return nil, errors.New("disk") }}
	for expected, c := range map[string]struct {
		tree   Tree
		checks []string
	}{
		"package.json is not valid":       {tree: fileMap{"package.json": "{,}"}.ToTree()},
		"a/pyproject.toml is not valid":   {tree: fileMap{"a/pyproject.toml": "["}.ToTree()},
		"larger than 8 MiB":               {tree: fileMap{"Makefile": strings.Repeat("\n", maxFileBytes+1)}.ToTree()},
		"tables and lists":                {tree: fileMap{"pyproject.toml": "a = " + strings.Repeat("[", 1<<20)}.ToTree()},
		"cannot read go.mod: disk":        {tree: unreadable},
		"more than 100 commands":          {tree: many.ToTree()},
		"both commands and the word none": {checks: []string{"none", "make"}},
	} {
		if _, err := DetectBuildConfig(c.tree, nil, c.checks); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("DetectBuildConfig() = %v; expected %q", err, expected)
		}
	}
}

func TestDetectHooks(t *testing.T) {
	for name, c := range map[string]struct {
		repo         fileMap
		hooks        []string
		conventional bool
	}{
		"husky":                   {fileMap{".husky/commit-msg": "npx commitlint --edit $1", ".husky/pre-commit": "", ".husky/pre-push": ""}, []string{"husky pre-commit", "husky commit-msg"}, true},
		"husky in a subdirectory": {fileMap{"web/.husky/pre-commit": "", "examples/.husky/pre-commit": ""}, []string{"husky pre-commit"}, false},
		"husky 4":                 {fileMap{"package.json": `{"husky": {"hooks": {"pre-commit": "lint-staged"}}}`}, []string{"husky pre-commit"}, false},
		"pre-commit":              {fileMap{".pre-commit-config.yaml": "- id: black"}, []string{"pre-commit pre-commit"}, false},
		"with commitizen":         {fileMap{".pre-commit-config.yaml": "- id: commitizen"}, []string{"pre-commit pre-commit", "pre-commit commit-msg"}, true},
		"lefthook":                {fileMap{"lefthook.yml": "commit-msg:\npre-push:"}, []string{"lefthook commit-msg"}, false},
		".githooks":               {fileMap{".githooks/pre-commit": "", "scripts/pre-commit": ""}, []string{".githooks pre-commit"}, false},
		"release-please":          {fileMap{"release-please-config.json": ""}, nil, true},
	} {
		config := mustDetect(t, c.repo)
		var names []string
		for _, hook := range config.Hooks {
			names = append(names, hook.Name)
			if hook.IsCommitMessageHook != strings.HasSuffix(hook.Name, CommitMsgStage) || hook.IsCommitMessageHook != strings.Contains(hook.Command, "$AFK_COMMIT_MESSAGE") {
				t.Errorf("%s: hook = %+v; expected only commit-msg hooks to use the message", name, hook)
			}
		}
		if !slices.Equal(names, c.hooks) || config.ConventionalTitles != c.conventional {
			t.Errorf("%s: hooks = %q, ConventionalTitles = %v; expected %q, %v", name, names, config.ConventionalTitles, c.hooks, c.conventional)
		}
	}
}

func TestDetectReadsFewFilesInLargeTree(t *testing.T) {
	tree, reads := samplerepo.NewLargeRepo().ToTree(), 0
	counted := Tree{Paths: tree.Paths, Read: func(p string) ([]byte, error) { reads++; return tree.Read(p) }}
	if config, err := DetectBuildConfig(counted, nil, nil); err != nil || len(listCommandsOfKind(config, KindTest)) != 3 || reads > 20 {
		t.Errorf("after %d reads, Checks = %q, %v; expected 3 test commands in at most 20 reads", reads, config.ListCheckCommands(), err)
	}
}

type fileMap = samplerepo.FileMap
