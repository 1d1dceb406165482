package workflow

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/afk/afk/bot/ci"
	"github.com/afk/afk/bot/text"
)

var (
	exactVersionPattern = text.NewLazyRegexp(`^v?\d+(\.\d+)+$`)
	// Versions 1 to 6 of golangci-lint-action run golangci-lint 1, and `install-only` exists from version 9.
	golangciV1ActionPattern      = text.NewLazyRegexp(`@v[1-6](\.|$)`)
	golangciInstallActionPattern = text.NewLazyRegexp(`^golangci/golangci-lint-action@v(9|[1-9]\d)(\.\d+)*$`)
	// The images of these runners include PostgreSQL and MySQL.
	fullRunnerImagePattern = text.NewLazyRegexp(`^ubuntu-(latest|\d+\.\d+)$`)
)

// Linters by the action that runs them in CI. Hosted runners already have ShellCheck.
var (
	pythonLinters = map[string]string{
		"astral-sh/ruff-action": "ruff", "chartboost/ruff-action": "ruff", "psf/black": "black", "isort/isort-action": "isort",
		"pre-commit/action": "pre-commit", "codespell-project/actions-codespell": "codespell", "crate-ci/typos": "typos",
	}
	goLinters = map[string]string{
		"golangci/golangci-lint-action": "github.com/golangci/golangci-lint/v2/cmd/golangci-lint",
		"dominikh/staticcheck-action":   "honnef.co/go/tools/cmd/staticcheck",
		"raven-actions/actionlint":      "github.com/rhysd/actionlint/cmd/actionlint",
		"reviewdog/action-actionlint":   "github.com/rhysd/actionlint/cmd/actionlint",
	}
)

// buildLinterSteps installs the programs that afk runs in place of CI's linter actions.
func (w Workflow) buildLinterSteps() (steps []jobStep) {
	if len(w.Verify) > 0 {
		return nil
	}
	for _, step := range w.CIPlan.ToolchainSteps {
		if s := buildLinterStep(step); step.IsTranslated && s.firstLine != "" {
			s.extraLines = []string{"continue-on-error: true"} // without the linter, its check is left to CI
			steps = append(steps, s)
		}
	}
	return steps
}

// buildLinterStep returns the zero jobStep if step's action is not a known linter.
func buildLinterStep(step ci.ToolchainStep) jobStep {
	action, version := getActionName(step.Uses), exactVersionPattern().FindString(step.With["version"])
	if name := pythonLinters[action]; name != "" {
		return jobStep{firstLine: "run: pipx install " + strings.TrimSuffix(name+"=="+strings.TrimPrefix(version, "v"), "==")}
	}
	goPackage := goLinters[action]
	if goPackage == "" {
		return jobStep{}
	}
	if version != "" && action != "dominikh/staticcheck-action" { // Staticcheck's tags are like 2025.1
		version = "v" + strings.TrimPrefix(version, "v")
	}
	switch {
	case golangciInstallActionPattern().MatchString(step.Uses): // a download is much faster than a build
		return jobStep{firstLine: "uses: " + step.Uses, inputs: []string{"version: " + cmp.Or(version, "latest"), "install-only: true", "skip-cache: true"}}
	case strings.HasPrefix(version, "v1.") || version == "" && golangciV1ActionPattern().MatchString(step.Uses):
		goPackage = strings.Replace(goPackage, "/v2/", "/", 1)
	}
	return jobStep{firstLine: `run: GOTOOLCHAIN=auto GOBIN="$HOME/.local/bin" go install ` + goPackage + "@" + cmp.Or(version, "latest")}
}

// serverPackages are the apt packages that provide the servers of service images.
var serverPackages = []struct {
	images, name, probe string
	isOnRunnerImage     bool
}{
	{"postgres postgresql", "postgresql", "ls /usr/lib/postgresql/*/bin/postgres", true},
	{"mysql mariadb", "default-mysql-server", "command -v mysqld", true},
	{"redis valkey", "redis-server", "command -v redis-server", false},
}

// buildServerSteps installs the servers that afk starts in place of CI's service containers.
func (w Workflow) buildServerSteps() (steps []jobStep) {
	var images []string
	for _, job := range w.CIPlan.Jobs {
		for _, service := range job.Services {
			name, _, _ := strings.Cut(path.Base(getActionName(service.Image)), ":")
			images = append(images, name)
		}
	}
	for _, server := range serverPackages {
		isDeclared := slices.ContainsFunc(images, func(image string) bool { return text.ContainsWord(image, server.images) })
		if isDeclared && (!server.isOnRunnerImage || !fullRunnerImagePattern().MatchString(w.RunnerLabel)) {
			steps = append(steps, jobStep{firstLine: "run: " + server.probe + " || { sudo apt-get update && sudo apt-get install -y " + server.name + "; }"})
		}
	}
	return steps
}
