package ci

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/afk/afk/bot/text"
)

func getActionName(uses string) string {
	name, _, _ := strings.Cut(strings.ToLower(uses), "@")
	return name
}

func isPlumbing(action string) bool {
	return text.MatchesAny(action, strings.Fields(`actions/checkout actions/cache* actions/upload-artifact* actions/upload-pages-artifact
		swatinem/rust-cache step-security/harden-runner hendrikmuhs/ccache-action gradle/actions/wrapper-validation gradle/wrapper-validation-action`))
}

func isToolchainAction(action string) bool {
	return !strings.HasPrefix(action, "docker/") && (strings.Contains(action, "/setup-") || strings.HasSuffix(action, "-setup") || text.ContainsWord(action,
		"dtolnay/rust-toolchain dtolnay/install actions-rs/toolchain taiki-e/install-action lukka/get-cmake jdx/mise-action snok/install-poetry"))
}

// translateAction returns the run: step that is equivalent to an action. If there is none,
// it records the action as a toolchain step or as deferred.
func (p stepPlanner) translateAction(step stepSpec, s scope) (stepSpec, bool) {
	action, with := getActionName(step.Uses), s.interpolateMap(&step.With)
	command := p.reader.getActionCommand(action, with)
	s.steps[step.ID] = func(name string) string { return getActionOutput(action, name) }
	switch {
	case action == "actions/checkout" && (p.job.checkout != "" && p.job.checkout != cleanDirectory(with["path"]) || !strings.EqualFold(cmp.Or(with["repository"], s.github.Repository), s.github.Repository)):
		p.job.reason = "it needs a second checkout"
	case action == "actions/checkout" && isOtherRef(with["ref"], s):
		p.job.reason = "it checks out " + text.Truncate(with["ref"], maxNameBytes)
	case action == "actions/checkout":
		p.job.checkout = cleanDirectory(with["path"])
	case strings.HasPrefix(action, "github/codeql-action/") && action != "github/codeql-action/upload-sarif":
		p.job.reason = "it runs CodeQL"
	case action == "actions/download-artifact":
		p.job.reason = "it needs another job's artifacts"
	case action == "awalsh128/cache-apt-pkgs-action" && !strings.Contains(with["packages"], "@afk:"):
		p.job.toolchain = append(p.job.toolchain, ToolchainStep{Run: "sudo apt-get update && sudo apt-get install -y " + text.CollapseWhitespace(with["packages"])})
	case isToolchainAction(action):
		inputs := maps.Clone(with)
		maps.DeleteFunc(inputs, func(_, value string) bool { return value == "" || strings.Contains(value, "@afk:") })
		p.job.toolchain = append(p.job.toolchain, ToolchainStep{Uses: step.Uses, With: inputs})
	case command == "" && !isPlumbing(action) && !isPathFilter(action):
		p.deferStep(step, s, "the action "+action+" has no equivalent command")
	case command != "":
		p.job.toolchain = append(p.job.toolchain, ToolchainStep{Uses: step.Uses, With: map[string]string{"version": with["version"]}, IsTranslated: true})
	}
	step.Run, step.Shell = command, "bash"
	step.Directory = cmp.Or(with["working-directory"], with["working_directory"], with["workdir"], ".")
	return step, command != ""
}

// isOtherRef reports whether ref is known to name something other than the pull request, such as its base.
func isOtherRef(ref string, s scope) bool {
	return !slices.Contains([]string{"", s.github.HeadRef, s.github.RefName}, ref) && !strings.HasPrefix(ref, "refs/pull/") && !strings.Contains(ref, "@afk:")
}

func isPathFilter(action string) bool {
	return text.ContainsWord(action, "dorny/paths-filter tj-actions/changed-files fkirc/skip-duplicate-actions")
}

// getActionOutput assumes that caches miss and that path filters match.
func getActionOutput(action, name string) string {
	switch {
	case name == "cache-hit" || isPathFilter(action) && (name == "should_skip" || strings.HasPrefix(name, "only_")):
		return "false"
	case isPathFilter(action) && name != "changes" && !strings.HasSuffix(name, "files"):
		return "true"
	}
	return unknownValue
}

// getActionCommand returns the command that an action runs with the given inputs, or "".
func (r *reader) getActionCommand(action string, with map[string]string) string {
	join := func(words ...string) string { return text.CollapseWhitespace(strings.Join(words, " ")) }
	option := func(flag, input string) string {
		if with[input] == "" {
			return ""
		}
		return flag + " " + quoteLiteral(with[input])
	}
	switch action {
	case "golangci/golangci-lint-action":
		if with["install-only"] != "true" {
			return join("golangci-lint run", with["args"])
		}
	case "dominikh/staticcheck-action":
		return join("staticcheck", option("-tags", "build-tags"), option("-checks", "checks"), "./...")
	case "astral-sh/ruff-action", "chartboost/ruff-action":
		return join("ruff", cmp.Or(with["args"], "check"), with["src"])
	case "psf/black":
		return join("black", cmp.Or(with["options"], "--check --diff"), cmp.Or(with["src"], "."))
	case "isort/isort-action":
		return join("isort", cmp.Or(with["configuration"], "--check-only --diff"), cmp.Or(with["sort-paths"], "."))
	case "pre-commit/action":
		return join("pre-commit run --show-diff-on-failure", cmp.Or(with["extra_args"], "--all-files"))
	case "ludeeus/action-shellcheck":
		return join("git ls-files -z --", quoteLiteral(path.Join(with["scandir"], "*.sh")), "| xargs -0r shellcheck", option("-S", "severity"))
	case "raven-actions/actionlint", "reviewdog/action-actionlint", "docker://rhysd/actionlint", "docker://rhysd/actionlint:latest":
		return "actionlint"
	case "actions-rs/cargo":
		return join("cargo", with["command"], with["args"])
	case "actions-rs/clippy-check":
		return join("cargo clippy", with["args"])
	case "actions-rust-lang/rustfmt":
		return "cargo fmt --all --check"
	case "codespell-project/actions-codespell":
		return join("codespell", option("--skip", "skip"), option("-L", "ignore_words_list"), option("-I", "ignore_words_file"), with["path"])
	case "crate-ci/typos":
		return join("typos", option("--config", "config"), with["files"])
	case "gradle/gradle-build-action":
		if with["arguments"] != "" {
			return join("./gradlew", with["arguments"])
		}
	case "nick-fields/retry", "nick-invision/retry":
		return with["command"]
	case "ruby/setup-ruby", "ruby/setup-ruby-pkgs":
		if with["bundler-cache"] == "true" {
			return "bundle install"
		}
	case "ramsey/composer-install":
		verb := map[string]string{"lowest": "update --prefer-lowest", "highest": "update"}[with["dependency-versions"]]
		return join("composer", cmp.Or(verb, "install"), "--no-interaction", with["composer-options"])
	case "pnpm/action-setup":
		if !text.ContainsWord(cmp.Or(with["run_install"], "false"), "false null") {
			return "pnpm install"
		}
	case "bahmutov/npm-install":
		if r.paths[path.Join(with["working-directory"], "yarn.lock")] {
			return cmp.Or(with["install-command"], "yarn --frozen-lockfile")
		}
		return cmp.Or(with["install-command"], "npm ci")
	}
	return ""
}
