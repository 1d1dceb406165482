package ci

import (
	"maps"
	"slices"
	"strings"

	"github.com/afk/afk/bot/text"
)

// runnerFiles defines the runner's files in $afk_job. read_entries prints the entries of such
// a file, in either of GitHub's syntaxes, as NUL-terminated NAME=VALUE.
const runnerFiles = `mkdir -p "$afk_job/temp"
export RUNNER_TEMP="$afk_job/temp" GITHUB_ENV="$afk_job/env" GITHUB_PATH="$afk_job/path" GITHUB_STEP_SUMMARY="$afk_job/summary"
touch "$GITHUB_ENV" "$GITHUB_PATH"
read_entries() {
  local line value part
  while IFS= read -r line || [ -n "$line" ]; do
    if [[ ${line%%=*} == *'<<'* ]]; then
      value=
      while IFS= read -r part && [ "$part" != "${line#*<<}" ]; do value+=$part$'\n'; done
      printf '%s=%s\0' "${line%%<<*}" "${value%$'\n'}"
    elif [[ $line == *=* ]]; then printf '%s\0' "$line"; fi
  done <"$1"
}
get_output() { read_entries "$afk_job/output-${1%%/*}" | sed -zn "s/^${1#*/}=//p" | tail -zn1 | tr -d '\0'; }`

const loadRunnerFiles = `read_entries "$GITHUB_ENV" >"$afk_job/entries"
while IFS= read -rd '' afk_entry; do export "$afk_entry" || true; done <"$afk_job/entries"
while IFS= read -r afk_entry; do PATH=$afk_entry:$PATH; done <"$GITHUB_PATH"`

var (
	runnerFileReference = text.NewLazyRegexp(`GITHUB_(ENV|PATH|OUTPUT|STEP_SUMMARY)|RUNNER_TEMP|@afk:output:`)
	variableName        = text.NewLazyRegexp(`^[A-Za-z_]\w*$`)
	plainWord           = text.NewLazyRegexp(`^[\w./:,+=-]+$`)
)

// getInstallerPrelude returns the commands that let an installer work without root, and put what it installs on PATH.
func getInstallerPrelude(installer string) string {
	switch installer {
	case "go": // the module cache serves as a proxy offline
		return `export PATH="$(go env GOPATH)/bin:$PATH" GOPROXY="file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)"`
	case "npm":
		return `export NPM_CONFIG_PREFIX="$HOME/.local" PATH="$HOME/.local/bin:$PATH"`
	case "pipx":
		return `export PATH="$HOME/.local/bin:$PATH"`
	case "cargo":
		return `export PATH="${CARGO_HOME:-$HOME/.cargo}/bin:$PATH"`
	case "gem", "bundle":
		return `export GEM_HOME="${GEM_HOME:-$HOME/.gem}"; export PATH="$GEM_HOME/bin:$PATH"`
	case "pip":
		return `export VIRTUAL_ENV="$HOME/.venv" PATH="$HOME/.venv/bin:$PATH"` + "\n" + `[ -d "$VIRTUAL_ENV" ] || python3 -m venv "$VIRTUAL_ENV"`
	}
	return ""
}

// jobRuntime is what all the commands of a job share.
type jobRuntime struct {
	id        string
	prelude   []string
	usesFiles bool
}

func newJobRuntime(id string, steps []plannedStep) jobRuntime {
	runtime := jobRuntime{id: id}
	for _, step := range steps {
		runtime.usesFiles = runtime.usesFiles || runnerFileReference().MatchString(step.getReferences())
		for _, installer := range sortKeys(step.analysis.installers) {
			if line := getInstallerPrelude(installer); line != "" && !slices.Contains(runtime.prelude, line) {
				runtime.prelude = append(runtime.prelude, line)
			}
		}
	}
	return runtime
}

// getReferences returns all text in which the step can name a variable of the runner.
func (s plannedStep) getReferences() string {
	return strings.Join(slices.Concat([]string{s.script, s.directory}, sortKeys(s.analysis.variables),
		slices.Collect(maps.Values(s.jobEnv)), slices.Collect(maps.Values(s.stepEnv))), " ")
}

// formatCommand returns a script that runs step as the runner would.
func (j jobRuntime) formatCommand(step plannedStep) string {
	var lines []string
	references := step.getReferences()
	for _, variable := range [][2]string{{"GITHUB_WORKSPACE", `"$PWD"`}, {"RUNNER_OS", "Linux"}, {"GITHUB_EVENT_NAME", "pull_request"}} {
		if strings.Contains(references, variable[0]) {
			lines = append(lines, "export "+variable[0]+"="+variable[1])
		}
	}
	lines = append(lines, j.prelude...)
	if j.usesFiles {
		lines = append(lines, `afk_job="$PWD/.git/afk-ci/`+j.id+`"`, runnerFiles, `export GITHUB_OUTPUT="$afk_job/output-`+step.outputID+`"; : >"$GITHUB_OUTPUT"`)
	}
	lines = append(lines, formatExports(step.jobEnv)...)
	if j.usesFiles {
		lines = append(lines, loadRunnerFiles)
	}
	lines = append(lines, formatExports(step.stepEnv)...)
	if step.directory != "." {
		lines = append(lines, "cd -- "+quoteWord(step.directory))
	}
	command := strings.Join(append(lines, formatInvocation(step)), "\n")
	if strings.Contains(command, "\n") {
		command = "# " + step.name + "\n" + command // logs show this line instead of the script
	}
	return command
}

func formatInvocation(step plannedStep) string {
	hasPlaceholder := strings.Contains(step.script, "@afk:")
	switch {
	case step.shell == "sh":
		return "sh -e -c " + quoteWord(step.script)
	case strings.Contains(step.shell, "{0}"):
		return `afk_script=$(mktemp); printf '%s\n' ` + quoteWord(step.script) + ` >"$afk_script"` + "\n" + strings.ReplaceAll(step.shell, "{0}", `"$afk_script"`)
	case hasPlaceholder && step.shell == "":
		return "bash -e -c " + quoteWord(step.script)
	case hasPlaceholder:
		return "bash -eo pipefail -c " + quoteWord(step.script)
	case step.shell == "" && step.analysis.hasPipe:
		return "set +o pipefail\n" + step.script
	}
	return step.script
}

func formatExports(env map[string]string) []string {
	var lines []string
	for _, name := range sortKeys(env) {
		if variableName().MatchString(name) && !isUnavailable(env[name]) {
			lines = append(lines, "export "+name+"="+quoteWord(env[name]))
		}
	}
	return lines
}

// quoteWord quotes value as one shell word in which only placeholders expand.
func quoteWord(value string) string {
	word, offset := "", 0
	for _, match := range placeholder().FindAllStringSubmatchIndex(value, -1) {
		word += quoteLiteral(value[offset:match[0]])
		switch argument := value[match[4]:match[5]]; value[match[2]:match[3]] {
		case "env":
			word += `"${` + argument + `}"`
		case "output":
			word += `"$(get_output ` + argument + `)"`
		case "sha":
			word += `"$(git rev-parse HEAD)"`
		}
		offset = match[1]
	}
	return word + quoteLiteral(value[offset:])
}

func quoteLiteral(value string) string {
	if plainWord().MatchString(value) {
		return value
	}
	return "'" + strings.ReplaceAll(value, "'", `'\''`) + "'"
}

func sortKeys[V any](values map[string]V) []string { return slices.Sorted(maps.Keys(values)) }
