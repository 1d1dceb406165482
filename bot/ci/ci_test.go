package ci_test

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/afk/afk/bot/ci"
)

const workflowPath = ".github/workflows/ci.yml"

type files = map[string]string

func newTree(contents files) ci.Tree {
	return ci.Tree{Paths: slices.Sorted(maps.Keys(contents)), Read: func(path string) ([]byte, error) { return []byte(contents[path]), nil }}
}

func readPlan(workflow string, others files) ci.Plan {
	contents := files{workflowPath: workflow}
	maps.Copy(contents, others)
	return ci.Read(newTree(contents), ci.Options{BaseBranch: "main", Repository: "acme/app"})
}

// formatJobs returns a workflow with the given jobs, each a YAML flow mapping with its ID.
func formatJobs(jobs ...string) string {
	return "on: pull_request\njobs:\n  " + strings.Join(jobs, "\n  ") + "\n"
}

// summarizePlan returns a line for each step, deferred step and error.
func summarizePlan(plan ci.Plan) []string {
	var lines []string
	for _, job := range plan.Jobs {
		for _, step := range job.Steps {
			line := fmt.Sprintf("%s: %s", step.Kind, step.Name)
			if step.Prefetch {
				line += " (prefetch)"
			}
			lines = append(lines, line)
		}
	}
	for _, step := range plan.Deferred {
		lines = append(lines, fmt.Sprintf("%s [%s] %s", step.Job, step.Name, step.Reason))
	}
	for _, err := range plan.Errors {
		lines = append(lines, err.Error())
	}
	return lines
}

func TestTriggers(t *testing.T) {
	for trigger, expected := range map[string]bool{
		`pull_request`: true, `[push, pull_request]`: true, `{pull_request: }`: true,
		`push`: false, `pull_request_target`: false,
		`{pull_request: {paths: [docs/**]}}`:          true,
		`{pull_request: {types: [closed, labeled]}}`:  false,
		`{pull_request: {types: synchronize}}`:        true,
		`{pull_request: {branches: [release/*]}}`:     false,
		`{pull_request: {branches: ["m[a-z]+"]}}`:     true,
		`{pull_request: {branches: ["**", "!main"]}}`: false,
		`{pull_request: {branches-ignore: [ma*]}}`:    false,
	} {
		plan := readPlan("\ufeffon: "+trigger+"\r\njobs: {a: {steps: [run: pytest]}}\r\n", nil)
		if actual := len(plan.Jobs) == 1; actual != expected || plan.Errors != nil {
			t.Errorf("on: %s: planned = %t, expected %t; errors: %v", trigger, actual, expected, plan.Errors)
		}
	}
}

func TestConditions(t *testing.T) {
	for condition, expected := range map[string]string{
		`always()`: "test: pytest", `runner.os == 'Linux'`: "test: pytest", `failure()`: "",
		`github.event_name == 'push'`: "", `github.ref == 'refs/heads/main'`: "",
		`github.event.pull_request.head.repo.full_name == github.repository`: "test: pytest",
		`${{ !github.event.pull_request.draft }}`:                            "test: pytest",
		`steps.cache.outputs.cache-hit != 'true'`:                            "test: pytest",
		`steps.filter.outputs.source == 'true'`:                              "test: pytest",
		`steps.node.outputs.node-version == '26'`:                            `ci/a [] step "pytest" cannot run: it depends on a value that is known only in CI`,
	} {
		plan := readPlan(formatJobs(`a: {steps: [{id: cache, uses: actions/cache@v5}, {id: filter, uses: dorny/paths-filter@v3}, {id: node, uses: actions/setup-node@v7}, {run: pytest, if: "`+condition+`"}]}`), nil)
		if actual := strings.Join(summarizePlan(plan), "\n"); actual != expected {
			t.Errorf("if: %s: got %q, expected %q", condition, actual, expected)
		}
	}
}

func TestPlans(t *testing.T) {
	for name, test := range map[string]struct {
		jobs     []string
		files    files
		expected []string
	}{
		"newest stable Linux entry, with the linter of another entry": {
			jobs: []string{`a: {runs-on: "${{ matrix.os }}", strategy: {matrix: {os: [windows-latest, ubuntu-latest], v: ["3.9", "3.13", "3.14", "3.15-dev"], exclude: [{v: "3.14"}]}},
      steps: [run: "tox -e ${{ matrix.v }}-${{ matrix.os }}", {run: ruff check, if: "matrix.v == '3.9'"}, {run: pytest old, if: "matrix.v == '3.9'"}]}`},
			expected: []string{"test: tox -e 3.13-ubuntu-latest (prefetch)", "static: ruff check", "ci/a [pytest old] it runs only in another matrix entry", "ci/a [other matrix entries] only one Linux entry runs here"},
		},
		"jobs and steps that do not gate": {
			jobs: []string{`a: {if: "false", steps: [run: pytest a]}`, `b: {needs: a, steps: [run: pytest b]}`, `c: {continue-on-error: true, steps: [run: pytest c]}`,
				`d: {needs: a, if: always(), steps: [{run: mypy, continue-on-error: true}, run: echo done, run: pytest d]}`},
			expected: []string{"test: pytest d"},
		},
		"entry that needs no installation, and parallel steps": {
			jobs:     []string{`a: {strategy: {matrix: {include: [{cxx: g++-16, install: g++-16}, {cxx: g++-14}]}}, steps: [parallel: [run: "make CXX=${{ matrix.cxx }}", run: ctest]]}`},
			expected: []string{"build: make CXX=g++-14", "test: ctest", "ci/a [other matrix entries] only one Linux entry runs here"},
		},
		"matrix axis that another job computes": {
			jobs: []string{`a: {uses: x/y/.github/workflows/z.yml@v1}`, `b: {needs: a, strategy: {matrix: {v: "${{ fromJson(needs.a.outputs.versions) }}"}},
      steps: [run: rake test, run: "rake test:${{ matrix.v }}", {run: rspec, if: "matrix.v != 3"}, run: "tox ${{ matrix.v.name }}"]}`},
			expected: []string{"test: rake test", "ci/b [rake test:${{ matrix.v }}] it depends on a value that is known only in CI", "ci/b [rspec] it depends on a value that is known only in CI",
				"ci/b [tox ${{ matrix.v.name }}] it depends on a value that is known only in CI", "ci/b [other matrix entries] only one Linux entry runs here", "ci/a [] it calls a workflow of another repository"},
		},
		"linter whose condition is known only in CI": {
			jobs:     []string{`a: {steps: [{id: env, uses: actions/setup-node@v7}, {run: eslint ., if: steps.env.outputs.version}, {run: jest, if: steps.env.outputs.version}]}`},
			expected: []string{"static: eslint .", "ci/a [jest] it depends on a value that is known only in CI"},
		},
		"steps that only prepare or describe the environment": {
			jobs: []string{`a: {steps: [run: "nvm install 26; npm config set a b; readlink -f npm >> $GITHUB_PATH", run: npm -s ls, run: pip freeze,
      {name: Install optional dependencies, run: "node -p 1 | grep 1 | xargs npm install"}, run: npm test]}`},
			expected: []string{"setup: node -p 1 | grep 1 | xargs npm install", "test: npm test"},
		},
		"only downloads beyond the root project's are prefetched": {
			jobs:     []string{`a: {steps: [run: go test, run: go mod tidy -diff, run: cargo build, run: cargo test --manifest-path=a/Cargo.toml]}`},
			files:    files{"go.mod": "", "Cargo.toml": ""},
			expected: []string{"test: go test", "static: go mod tidy -diff (prefetch)", "build: cargo build", "test: cargo test --manifest-path=a/Cargo.toml (prefetch)"},
		},
		"secondary jobs that would only alter the checkout": {
			jobs: []string{`a: {steps: [run: pytest]}`, `b: {steps: [run: rm -rf tests/slow/ && pytest --cov]}`, `c: {steps: [run: rm -rf cache && mypy]}`,
				`d: {steps: [{name: Switch the backend, run: python switch.py}, uses: pypa/cibuildwheel@v4]}`},
			files: files{"tests/slow/a.py": ""},
			expected: []string{"test: pytest", "static: rm -rf cache && mypy", "ci/b [] it changes files or dependency versions in the checkout that the jobs share",
				`ci/d [] step "pypa/cibuildwheel" cannot run: the action pypa/cibuildwheel has no equivalent command`},
		},
		"checkout of another ref": {
			jobs: []string{`a: {steps: [{uses: actions/checkout@v7, with: {ref: main}}, run: apidiff -w old ., uses: actions/checkout@v7, run: apidiff old .]}`,
				`b: {steps: [{uses: actions/checkout@v7, with: {ref: "${{ github.head_ref }}"}}, run: pytest]}`,
				`c: {steps: [{uses: actions/checkout@v7, with: {ref: "${{ github.event.pull_request.head.sha }}"}}, run: mypy]}`},
			expected: []string{"test: pytest", "static: mypy", "ci/a [] it checks out main"},
		},
		"whole jobs": {
			jobs: []string{`a: {runs-on: macos-15, steps: [run: pytest]}`, `b: {container: alpine, steps: [run: pytest]}`, `c: {environment: live, steps: [run: ./go.sh]}`,
				`d: {uses: x/y/.github/workflows/z.yml@v1}`, `e: {steps: [uses: github/codeql-action/init@v4, run: make]}`},
			expected: []string{"ci/a [] it runs on another operating system", "ci/b [] it runs in a container", "ci/c [] it uses a deployment environment", "ci/d [] it calls a workflow of another repository", "ci/e [] it runs CodeQL"},
		},
		"secrets": {
			jobs: []string{`a: {env: {KEY: "${{ secrets.KEY }}"}, steps: [run: pytest unit, run: pytest --key $KEY, run: ./live.sh, {run: pytest api, env: {K: "${{ secrets.K }}"}},
      {run: mypy, env: {GITHUB_TOKEN: "${{ github.token }}"}}, run: "pytest ${{ secrets['K'] }}"]}`},
			files: files{"live.sh": `pytest "${KEY}"`},
			expected: []string{"test: pytest unit", "static: mypy", "ci/a [pytest --key $KEY] it needs a secret", "ci/a [./live.sh] it needs a secret",
				"ci/a [pytest api] it needs a secret", "ci/a [pytest ${{ secrets['K'] }}] it needs a secret"},
		},
		"conflicts": {
			jobs: []string{`sample: {steps: [run: cmake -B build examples]}`, `patched: {steps: [run: sed -i s/a/b/ config, run: ctest -R b]}`, `linux: {steps: [run: cmake -B build, run: ctest]}`,
				`again: {steps: [run: ctest]}`, `low: {steps: [run: composer update --prefer-lowest, run: phpunit]}`},
			expected: []string{"build: cmake -B build", "test: ctest", "ci/again [] it repeats the checks of ci/linux",
				"ci/patched [] it changes files or dependency versions in the checkout that the jobs share",
				"ci/low [] it changes files or dependency versions in the checkout that the jobs share", "ci/sample [] it reconfigures the build of ci/linux"},
		},
		"setup": {
			jobs:  []string{`a: {steps: [run: mkdir cache, run: make deps, run: npm ci && npm test, run: npx eslint ., run: python -m build, run: pip install dist/a.whl, run: scripts/test]}`},
			files: files{"Makefile": "deps:\n\t@pip install -e .\n"},
			expected: []string{"setup: mkdir cache", "setup: make deps", "test: npm ci && npm test (prefetch)", "static: npx eslint . (prefetch)", "build: python -m build",
				"build: pip install dist/a.whl (prefetch)", "test: scripts/test"},
		},
		"steps that cannot run": {
			jobs: []string{`a: {steps: [run: git checkout HEAD^2, run: "server &", run: docker build ., run: "echo a | sudo tee b; pytest", uses: x/y@v1]}`},
			expected: []string{"test: pytest", "ci/a [git checkout HEAD^2] it changes the commit or the files under test", "ci/a [server &] it leaves a background process for later steps",
				"ci/a [docker build .] it needs Docker", "ci/a [echo a | sudo tee b; pytest] its sudo commands need root", "ci/a [x/y] the action x/y has no equivalent command"},
		},
		"actions": {
			jobs:     []string{`a: {steps: [{uses: ruby/setup-ruby@v1, with: {bundler-cache: true}}, {uses: golangci/golangci-lint-action@v9, with: {args: --fast}}]}`},
			expected: []string{"setup: bundle install", "static: golangci-lint run --fast"},
		},
		"reusable workflow and composite action": {
			jobs: []string{`a: {uses: ./.github/workflows/called.yml, with: {suite: unit, slow: false}}`},
			files: files{
				".github/workflows/called.yml": `{on: {workflow_call: {inputs: {suite: {type: string}, slow: {type: boolean, default: true}}}},
 jobs: {b: {steps: [{uses: ./action, with: {suite: "${{ inputs.suite }}"}}, {run: pytest slow, if: inputs.slow}]}}}`,
				"action/action.yml": `{inputs: {flag: {default: -q}}, runs: {using: composite, steps: [run: "pytest ${{ inputs.flag }} ${{ inputs.suite }}"]}}`,
			},
			expected: []string{"test: pytest -q unit"},
		},
		"recursive action": {
			jobs:     []string{`a: {steps: [uses: ./, run: pytest]}`},
			files:    files{"action.yml": `runs: {using: composite, steps: [uses: ./, uses: ./, uses: ./, uses: ./, uses: ./]}`},
			expected: []string{workflowPath + ":1: the workflow expands to more than 20000 jobs, steps and scripts"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(test.expected, summarizePlan(readPlan(formatJobs(test.jobs...), test.files))); diff != "" {
				t.Errorf("plan (-expected +actual):\n%s", diff)
			}
		})
	}
}

func TestPublishingStepsAreDeferred(t *testing.T) {
	scripts := files{
		"package.json": `{"scripts": {"ship": "npm run inner", "inner": "tsc", "postinner": "npm publish"}}`,
		"Makefile":     "all: site\nsite:\n\t@aws s3 sync $(OUT) s3://site\n",
		"tools/run.sh": "if true; then git push; fi",
	}
	for command, expected := range map[string]bool{
		"npm run ship": true, "make": true, "bash tools/run.sh": true, "sh -c 'cargo publish'": true, "python -m twine upload dist/*": true,
		"./gradlew publishToSonatype": true, "pytest && env A=1 npx wrangler pages": true, "echo $(gh pr merge)": true, "mvn deploy": true, "./deploy.sh": true,
		"cargo publish --dry-run": false, "pytest tests/upload": false, "npm run test:upload": false, "cargo build --release": false,
	} {
		plan := readPlan(formatJobs(`a: {steps: [run: "`+command+`"]}`), scripts)
		if actual := len(plan.Jobs) == 0 && strings.Contains(plan.Deferred[0].Reason, "publishes"); actual != expected {
			t.Errorf("%s: deferred = %t, expected %t", command, actual, expected)
		}
	}
}

func TestStepFieldsServicesAndToolchain(t *testing.T) {
	actual := readPlan(formatJobs(`a: {timeout-minutes: 5, services: {db: {image: "postgres:18", ports: ["5432:5432"], env: {POSTGRES_DB: app}}},
      defaults: {run: {working-directory: src/app}}, steps: [{uses: actions/checkout@v7, with: {path: src/app}}, {uses: actions/setup-node@v7, with: {node-version: 26}},
      run: "sudo apt-get install -y jq\nnpm ci", run: npm test]}`), nil)
	expected := ci.Plan{
		Jobs: []ci.Job{{Name: "ci/a", Services: []ci.Service{{Name: "db", Image: "postgres:18", Ports: []string{"5432:5432"}, Env: files{"POSTGRES_DB": "app"}}}, Steps: []ci.Step{
			{Name: "npm ci", Command: "npm ci", Kind: ci.KindSetup, Programs: []string{"npm"}, PlainInstall: true, Dir: "."},
			{Name: "npm test", Command: "npm test", Kind: ci.KindTest, Programs: []string{"npm"}, Dir: "."},
		}}},
		ToolchainSteps: []ci.ToolchainStep{{Uses: "actions/setup-node@v7", With: files{"node-version": "26"}}, {Run: "sudo apt-get install -y jq"}},
	}
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Errorf("plan (-expected +actual):\n%s", diff)
	}
}

func TestGeneratedScriptStartsWithTheStepName(t *testing.T) {
	plan := readPlan(formatJobs(`a: {env: {A: b}, steps: [{name: "Install\nall", run: npm ci}, run: npm test]}`), nil)
	if actual, expected := plan.Jobs[0].Steps[0].Command, "# Install all\nexport A=b\nnpm ci"; actual != expected {
		t.Errorf("Command = %q, expected %q", actual, expected)
	}
}

func TestInvalidFileNamesItsLine(t *testing.T) {
	for _, invalid := range []string{"on: pull_request\njobs:\n  a: b: c\n", "on: pull_request\njobs:\n  a: {steps: 1}\n", "on: pull_request\njobs:\n  a: {needs: z}\n"} {
		plan := readPlan(invalid, files{".github/workflows/other.yaml": formatJobs(`a: {steps: [run: pytest]}`)})
		if len(plan.Jobs) != 1 || len(plan.Errors) != 1 || !strings.HasPrefix(plan.Errors[0].Error(), workflowPath+":3: ") {
			t.Errorf("%q: got %q, expected one job and an error on line 3", invalid, summarizePlan(plan))
		}
	}
}

func TestCommandsReproduceTheRunner(t *testing.T) {
	plan := readPlan(`on: pull_request
env: {QUOTED: "it's $(false) \"x\"", LEVEL: workflow, KEY: "${{ secrets.KEY }}"}
jobs:
  a:
    steps:
      - id: first
        run: |
          mkdir "sub dir" "$RUNNER_TEMP/bin"
          ln -s "$(command -v cat)" "$RUNNER_TEMP/bin/show"
          echo "$RUNNER_TEMP/bin" >> $GITHUB_PATH
          printf 'ADDED=1\nLEVEL=file\nLINES<<END\na=1\nb\nEND\n' >> $GITHUB_ENV
          echo "version=1 2" >> $GITHUB_OUTPUT
      - run: false | show <<< "$QUOTED|$LEVEL|$LINES|${{ env.ADDED }}|$RUNNER_OS"
      - working-directory: ${{ github.workspace }}/sub dir
        env: {LEVEL: step}
        run: show <<< '${{ steps.first.outputs.version }}'"|$LEVEL|${PWD#$GITHUB_WORKSPACE}|$(printenv KEY)"
      - {run: "false | show", shell: bash}
`, nil)
	directory, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil || len(plan.Jobs) != 1 {
		t.Fatalf("plan: %q, error: %v", summarizePlan(plan), err)
	}
	var actual []string
	for _, step := range plan.Jobs[0].Steps {
		command := exec.CommandContext(t.Context(), "bash", "-eo", "pipefail", "-c", step.Command)
		command.Dir, command.Env = directory, []string{"HOME=" + directory, "PATH=" + os.Getenv("PATH")}
		output, err := command.CombinedOutput()
		actual = append(actual, fmt.Sprintf("%s%v", output, err))
	}
	expected := []string{"<nil>", "it's $(false) \"x\"|file|a=1\nb|1|Linux\n<nil>", "1 2|step|/sub dir|\n<nil>", "exit status 1"}
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Errorf("output (-expected +actual):\n%s", diff)
	}
}

func TestClassifyCommand(t *testing.T) {
	tree := newTree(files{"package.json": `{"scripts": {"check": "tsc --noEmit", "build": "tsc && prettier -w dist/test", "all": "eslint . && jest"}}`})
	for command, expected := range map[string]ci.Kind{
		"npm run check": ci.KindStatic, "npm run all": ci.KindTest, "npm run build": ci.KindBuild, "make -C build distcheck": ci.KindTest, "go vet ./...": ci.KindStatic, "go build ./...": ci.KindBuild,
		"cargo check --manifest-path tests/a/Cargo.toml": ci.KindBuild, "go test ./lint": ci.KindTest, "./verify": ci.KindTest, "go vet && ./verify": ci.KindTest, "true": ci.KindTest,
	} {
		if actual := ci.ClassifyCommand(tree, command); actual != expected {
			t.Errorf("ClassifyCommand(%q) = %s, expected %s", command, actual, expected)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(formatJobs(`a: {needs: a, strategy: {matrix: {v: [1, 2]}}, steps: [{run: "make ${{ matrix.v }}", if: always()}, uses: ./]}`), "make", "all: a\n\t@go test\n")
	f.Add(formatJobs(`a: {uses: ./`+workflowPath+`}`), "sudo apt-get install a; sudo tee a <<E\nb\nE\nnpm test | cat", "")
	f.Fuzz(func(t *testing.T, workflow, script, makefile string) {
		plan := readPlan(workflow, files{"Makefile": makefile, ".github/workflows/script.yml": formatJobs(fmt.Sprintf("a: {steps: [run: %q]}", script))})
		names := map[string]bool{}
		for _, job := range plan.Jobs {
			for _, step := range job.Steps {
				if names[step.Name] || step.Command == "" || step.Kind == "" {
					t.Errorf("step %+v has a duplicate name, no command or no kind", step)
				}
				names[step.Name] = true
			}
		}
	})
}

func TestReadIgnoresCaseOfBooleans(t *testing.T) {
	plan := ci.Read(newTree(map[string]string{".github/workflows/ci.yml": "on: pull_request\njobs: {a: {runs-on: ubuntu-latest, steps: [" +
		"{run: go test ./..., if: TRUE}, {run: go vet ./..., continue-on-error: True}, {run: go build ./..., if: False}]}}"}), ci.Options{})
	if len(plan.Jobs) != 1 || len(plan.Jobs[0].Steps) != 1 || plan.Jobs[0].Steps[0].Name != "go test ./..." || len(plan.Deferred) > 0 {
		t.Errorf("plan = %+v; expected only the step go test", plan)
	}
}
