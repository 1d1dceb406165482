package ecosystem

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/afk/afk/bot/text"
)

func init() {
	Register(Ecosystem{
		Name:                 "python",
		Order:                40,
		DetectProjects:       (*Detector).detectPython,
		Extensions:           []string{"py"},
		TestPatterns:         []string{`_test\.py`, `(^|/)(test[_-][^/]*|tests?)\.py`},
		ConfigPatterns:       []string{`\.(coveragerc|flake8|pylintrc)|pyrightconfig\.jsonc?|conftest\.py|\.?pytest\.(ini|toml)|tox\.(ini|toml)|noxfile\.py|\.?mypy\.ini|\.?ruff\.toml`},
		ManifestMergers:      map[string]Merger{"pyproject.toml": newKeyMerger(pyprojectCheckKeys, toml.Marshal), "setup.cfg": mergeSetupCfg},
		Tamper:               TamperRules{CanDisableTests: canDisableScriptTests, ShadowsRunner: shadowsPythonModule, ImportsAcrossProjects: true},
		RegistryHosts:        []string{"pypi.org", "pypi.python.org", "files.pythonhosted.org"},
		EnvVariables:         []string{"PYENV_VERSION", "PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE"},
		ToolchainVariables:   []string{"PYENV_ROOT", "VIRTUAL_ENV"},
		CertificateVariables: []string{"REQUESTS_CA_BUNDLE", "PIP_CERT"},
		MirrorVariables:      []string{"PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_TRUSTED_HOST", "UV_INDEX", "UV_INDEX_URL", "UV_DEFAULT_INDEX", "UV_EXTRA_INDEX_URL"},
		ToolchainHomes:       map[string]string{"PYENV_ROOT": ".pyenv"},
		ToolchainMarkers:     []string{"pyvenv.cfg", "conda-meta"},
		CredentialFiles:      []string{"pip.conf", "etc/pip.conf", ".pypirc", ".condarc"},
		ConfigureMirrors:     configurePipMirrors,
		LockFiles: map[string]LockFile{
			"*requirements*.txt": {OptionalURLPattern: `(?m)^(?:-i|--(?:extra-)?index-url)[ =]+{url}\S*\r?\n`},
			"uv.lock":            {}, "poetry.lock": {}, "pdm.lock": {}, "Pipfile.lock": {}, "pylock*.toml": {},
		},
		SetupSteps: map[string]SetupStep{
			"python": {
				Action:           "actions/setup-python@6d4fd22b20465ccc0f7354476588e8df7c9ca0e0 # v7.1.0",
				NeedsVersionFile: true,
			},
			"uv": {Run: "pipx install uv"}, "poetry": {Run: "pipx install poetry"},
		},
	})
}

const pyprojectCheckKeys = "tool.pytest tool.coverage tool.tox tool.mypy tool.pyright tool.ruff tool.black tool.isort tool.pylint tool.commitizen " +
	"tool.poe tool.pdm.scripts tool.hatch.envs project.entry-points.pytest11 tool.poetry.plugins.pytest11"

var checkSectionPattern = text.NewLazyRegexp(`^\[(tool:pytest|mypy|coverage:|flake8|tox:|testenv|isort|pycodestyle)`)

func mergeSetupCfg(in MergeInput) ([]byte, bool) {
	split := func(source string) (checks, rest string) {
		var parts [2]strings.Builder
		partIndex := 1
		for line := range strings.Lines(source + "\n") {
			if checkSectionPattern().MatchString(line) {
				partIndex = 0
			} else if strings.HasPrefix(line, "[") {
				partIndex = 1
			}
			parts[partIndex].WriteString(line)
		}
		return parts[0].String(), parts[1].String()
	}
	oldChecks, _ := split(in.Before)
	newChecks, rest := split(in.After)
	return []byte(strings.TrimSpace(rest+oldChecks) + "\n"), !slices.Equal(strings.Fields(oldChecks), strings.Fields(newChecks))
}

// pythonRunnerModules are imported at Python startup or by test runners,
// which search the working directory first.
const pythonRunnerModules = "sitecustomize usercustomize unittest pytest _pytest pluggy iniconfig packaging pygments py coverage mypy tox nox " +
	"argparse ast bdb bisect collections contextlib copy dataclasses datetime decimal difflib dis doctest enum fnmatch functools gettext " +
	"glob heapq importlib inspect json keyword linecache locale logging opcode operator pathlib pdb platform pprint random re reprlib " +
	"runpy shlex shutil signal string struct subprocess tempfile textwrap threading token tokenize traceback types typing uuid venv pip warnings weakref"

func shadowsPythonModule(base *FileIndex, p string) bool {
	dir, name := path.Dir(p), path.Base(p)
	if name == "entry_points.txt" || path.Ext(p) == ".pth" {
		return true
	}
	module, ok := strings.CutSuffix(name, ".py")
	if text.ContainsWord(module, "__init__ __main__") {
		dir, module = path.Dir(dir), path.Base(dir)
	}
	onPath := dir == "." || text.ContainsWord(path.Base(dir), "src test tests") || base.FindFirstFile(dir, "pyproject.toml", "setup.py", "requirements.txt") != ""
	return ok && onPath && text.ContainsWord(module, pythonRunnerModules)
}

// configurePipMirrors parses pip's files directly, because running pip takes almost a second. Later paths take precedence.
func configurePipMirrors(m *MirrorConfig) error {
	home := m.JobEnv["HOME"]
	paths := []string{"/etc/pip.conf", home + "/.pip/pip.conf", cmp.Or(m.JobEnv["XDG_CONFIG_HOME"], home+"/.config") + "/pip/pip.conf", m.JobEnv["PIP_CONFIG_FILE"]}
	settings := map[string]string{}
	for key, value := range m.readINI("=:", paths...) {
		settings[strings.ReplaceAll(strings.ToLower(key), "_", "-")] = strings.Join(strings.Fields(value), " ")
	}
	var conf strings.Builder
	for _, key := range []string{"extra-index-url", "index-url", "trusted-host"} {
		if value, ok := settings[key]; ok {
			conf.WriteString(key + " = " + m.RegisterURLs(value) + "\n")
		}
	}
	if path := m.ExposeCAFile(settings["cert"], "~", ".config/afk/pip.pem"); path != "" {
		conf.WriteString("cert = " + path + "\n")
	}
	if conf.String() != "" {
		m.Files[".config/pip/pip.conf"] = "[global]\n" + conf.String()
	}
	return nil
}

// buildToolInstallCommand installs program into p's environment, unless it is there or on PATH.
func (p pythonProject) buildToolInstallCommand(installer, program string) string {
	install := p.buildVenvCommand(" --system-site-packages") + "; " + p.buildPipInstallCommand()
	if installer == "uv" {
		install = "uv pip install --python " + p.venv
	}
	return "PATH=" + p.venv + "/bin:$PATH command -v " + program + " >/dev/null || { " + install + " " + program + "; }"
}

var (
	toxEnvSectionPattern = text.NewLazyRegexp(`(?m)^\[testenv\][^\n]*\n(([^\[\n].*)?\n)*?commands\s*=`)
	toxPackagePattern    = text.NewLazyRegexp(`(?m)^\s*package\s*=`)
)

// findToxConfig returns the file and section that define the commands of tox's default environment.
func (d *Detector) findToxConfig(p pythonProject) (file, section string) {
	for _, name := range []string{"tox.ini", "setup.cfg"} {
		if toxEnvSectionPattern().MatchString(d.ReadText(p.dir, name)) {
			return name, "testenv"
		}
	}
	if p.manifest.getValue("tool.tox.env_run_base.commands") != nil {
		return "pyproject.toml", "tool.tox.env_run_base"
	}
	if d.readDocument(p.dir, "tox.toml").getValue("env_run_base.commands") != nil {
		return "tox.toml", "env_run_base"
	}
	return "", ""
}

// addToxCheck runs tox's default environment with the installed Python, and reports whether
// p has one. With uv or Poetry, the locked environment already has the tests' dependencies.
func (d *Detector) addToxCheck(p pythonProject, installer, runPrefix string) bool {
	file, section := d.findToxConfig(p)
	if file == "" || installer != "pip" {
		return false
	}
	d.logDetection("tox, from %s", path.Join(p.dir, file))
	tox := runPrefix + "tox run -e py --workdir " + p.venv + "-tox"
	if !toxPackagePattern().MatchString(d.ReadText(p.dir, file)) { // installing an sdist, the default, downloads the build backend every time
		tox += " -x " + section + ".package=wheel"
	}
	d.addGitExcludes(p.dir, ".tox", "**/*.egg-info", "build/lib", "build/bdist.*", "**/__pycache__") // tox does not pass PYTHONDONTWRITEBYTECODE
	d.addSetup(p.dir, p.buildToolInstallCommand(installer, "tox"))
	d.addSetup(p.dir, tox+" --notest")
	d.addTestCheck(p.dir, tox)
	return true
}

var mypyTargetPattern = text.NewLazyRegexp(`(?m)^\[(tool\.)?mypy\][^\n]*\n(([^\[\n].*)?\n)*?(files|packages|modules)\s*=`)

// addPythonLinters adds the linters that p configures. They are installed by Prefetch, whose failure is not fatal.
func (d *Detector) addPythonLinters(p pythonProject, installer, runPrefix string) {
	var settings strings.Builder
	for _, name := range []string{"pyproject.toml", "setup.cfg", "tox.ini", ".flake8", "mypy.ini", ".mypy.ini"} {
		settings.WriteString("\n" + d.ReadText(p.dir, name))
	}
	hasSection := func(name string) bool { return strings.Contains(settings.String(), "\n["+name+"]") }
	hasTool := func(name string) bool { return p.manifest.getValue("tool."+name) != nil }
	ruffConfig := d.FindFirstFile(p.dir, ".ruff.toml", "ruff.toml")
	mypy := "mypy --cache-dir=/dev/null"
	if !mypyTargetPattern().MatchString(settings.String()) {
		mypy += " ."
	}
	for _, linter := range []struct {
		command      string
		isConfigured bool
	}{
		{"ruff check --no-fix --no-cache", hasTool("ruff") || ruffConfig != ""},
		{"ruff format --check --no-cache", hasTool("ruff.format") || strings.Contains(d.ReadText(ruffConfig), "[format]")},
		{"flake8", hasSection("flake8")},
		{"black --check .", hasTool("black")},
		{mypy, hasTool("mypy") || hasSection("mypy")},
	} {
		if linter.isConfigured {
			d.addPrefetch(p.dir, p.buildToolInstallCommand(installer, strings.Fields(linter.command)[0]))
			d.addStaticCheck(p.dir, runPrefix+linter.command)
		}
	}
}
