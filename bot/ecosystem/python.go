package ecosystem

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/afk/afk/bot/text"
)

// pythonProject is a directory of Python code with one virtual environment.
type pythonProject struct {
	dir        string
	venv       string // a path in shell syntax
	manifest   ConfigDocument
	testFiles  []string // relative to dir
	usesPytest bool
}

const maxSampledTests = 20 // files read to distinguish pytest from unittest

var (
	testRequirementsPattern = text.NewLazyRegexp(`^(requirements([-_.](dev|tests?|testing|ci))?|(dev|tests?)[-_]requirements|` +
		`requirements/(base|common|dev|tests?|testing|ci)|tests?/requirements)\.txt$`)
	pytestStylePattern     = text.NewLazyRegexp(`(?m)^(import pytest|from pytest|(async )?def test|class Test\w*(\(\))?:)`)
	requirementLinePattern = text.NewLazyRegexp(`(?m)^\s*[^#\s]`)
)

func (d *Detector) detectPython() {
	manifests := []string{"uv.lock", "poetry.lock", "pyproject.toml", "setup.py", "requirements.txt", "requirements-dev.txt", "pytest.ini", "tox.ini", "tox.toml", "setup.cfg"}
	dirs := d.findOutermostProjectDirs(manifests...)
	// Without a manifest, or with one only in the test directory, the project is at the root.
	if len(dirs) == 0 || len(dirs) == 1 && text.ContainsWord(dirs[0], "test tests") {
		dirs = []string{"."}
	} else if dirs[0] != "." && !slices.ContainsFunc(dirs, func(dir string) bool { return d.hasTestFiles(dir, ".py") }) {
		dirs = slices.Insert(dirs, 0, ".") // the manifests belong to tools, and any tests to the root
	}
	projectCount := 0
	for _, dir := range dirs {
		p := pythonProject{dir: dir, venv: "~/.venv", testFiles: filterPythonTests(d.listFilesUnder(dir))}
		source := d.FindFirstFile(dir, manifests...)
		if source == "" && (len(p.testFiles) == 0 || d.isDirTested(dir) || d.readMakefile(dir).FindTestTarget() != "" || d.isRootInOtherLanguage(".py")) {
			continue
		}
		p.manifest = d.readDocument(dir, "pyproject.toml")
		p.usesPytest = d.usesPytest(p)
		prefix := ""
		projectCount++
		if projectCount > 1 {
			p.venv += strconv.Itoa(projectCount)
			prefix = "PATH=" + p.venv + "/bin:$PATH "
		}
		d.addToolchain("python", d.findNearestFile(dir, ".python-version"))
		d.addEnv("PYTHONDONTWRITEBYTECODE=1", "PIP_DISABLE_PIP_VERSION_CHECK=1")
		d.prependPath("$HOME/.local/bin")
		d.prependPath("$HOME/.venv/bin")
		installer, runPrefix := d.addPythonSetup(p)
		if source == "" {
			source = p.testFiles[0]
		}
		d.logDetection("Python with %s, from %s", installer, source)
		if !d.addToxCheck(p, installer, prefix) {
			for _, command := range d.buildPythonTestCommands(p) {
				d.addTestCheck(dir, prefix+p.buildPythonPathPrefix(d)+runPrefix+command)
			}
		}
		d.addPythonLinters(p, installer, prefix+runPrefix)
	}
}

func filterPythonTests(paths []string) []string {
	var tests []string
	for _, p := range paths {
		if strings.HasSuffix(p, ".py") && IsTestFile(p) && !nonProjectDirPattern().MatchString(p) {
			tests = append(tests, p)
		}
	}
	slices.Sort(tests)
	return tests
}

func (d *Detector) usesPytest(p pythonProject) bool {
	if d.FindFirstFile(p.dir, "pytest.ini", "conftest.py", "tests/conftest.py", "test/conftest.py") != "" {
		return true
	}
	for _, name := range append(d.listRequirementsFiles(p.dir), "pyproject.toml", "setup.cfg", "setup.py", "tox.ini") {
		if strings.Contains(d.ReadText(p.dir, name), "pytest") {
			return true
		}
	}
	return slices.ContainsFunc(p.testFiles[:min(len(p.testFiles), maxSampledTests)], func(test string) bool {
		return pytestStylePattern().MatchString(d.ReadText(p.dir, test))
	})
}

func (d *Detector) listRequirementsFiles(dir string) []string {
	var names []string
	for _, p := range d.listFilesUnder(dir) {
		if strings.HasSuffix(p, ".txt") && testRequirementsPattern().MatchString(p) {
			names = append(names, p)
		}
	}
	slices.Sort(names)
	return names
}

// addPythonSetup adds p's setup commands. It returns the installer's name and the
// command prefix needed to run in an environment that the user's setup created.
func (d *Detector) addPythonSetup(p pythonProject) (installer, runPrefix string) {
	switch {
	case d.HasFile(p.dir, "uv.lock"):
		d.addUVSetup(p)
		return "uv", ""
	case d.HasFile(p.dir, "poetry.lock") || p.manifest.getValue("tool.poetry") != nil:
		d.addToolchain("poetry", "")
		if d.hasUserSetup {
			return "Poetry", "poetry run "
		}
		d.addPoetrySetup(p)
		return "Poetry", ""
	}
	d.addPipSetup(p)
	return "pip", ""
}

func (d *Detector) addUVSetup(p pythonProject) {
	d.addToolchain("uv", "")
	d.addEnv("UV_PROJECT_ENVIRONMENT=$HOME/.venv")
	d.addGitExcludes(p.dir, "**/*.egg-info")
	sync := "uv sync --frozen --inexact" + formatFlags(" --extra ", p.findTestGroups("project.optional-dependencies")) + formatFlags(" --group ", p.findTestGroups("dependency-groups"))
	if p.manifest.getValue("tool.uv.workspace") != nil {
		sync += " --all-packages"
	}
	d.addSetup(p.dir, "export UV_PROJECT_ENVIRONMENT="+p.venv+"; "+withOfflineFirst(sync))
	d.addPytestInstall(p, "uv pip install --python "+p.venv)
}

func (d *Detector) addPoetrySetup(p pythonProject) {
	if !d.HasFile(p.dir, "poetry.lock") {
		d.addGitExcludes(p.dir, "poetry.lock")
	}
	groups := append(p.findTestGroups("tool.poetry.group"), p.findTestGroups("dependency-groups")...)
	d.addSetup(p.dir, p.buildVenvCommand("")+"; VIRTUAL_ENV="+p.venv+" poetry install --no-interaction"+formatFlags(" --with ", groups))
	d.addPytestInstall(p, p.buildPipInstallCommand())
}

// addPipSetup uses --system-site-packages to include packages that earlier job steps installed.
func (d *Detector) addPipSetup(p pythonProject) {
	create := p.buildVenvCommand(" --system-site-packages")
	requirements := d.listRequirementsFiles(p.dir)
	hasRequirements := slices.ContainsFunc(requirements, func(name string) bool { return requirementLinePattern().MatchString(d.ReadText(p.dir, name)) })
	install := p.buildPipInstallCommand() + formatFlags(" -r ", requirements)
	switch {
	case hasRequirements:
		d.addSetup(p.dir, create+"; "+install)
	case !p.isPackage(d): // skip the install until the change adds a requirement
		d.addSetup(p.dir, "if grep -qs '^[[:alpha:]]' requirements.txt; then "+create+"; "+p.buildPipInstallCommand()+" -r requirements.txt; fi")
	}
	if p.isPackage(d) {
		d.addGitExcludes(p.dir, "**/*.egg-info")
		install = create + "; " + p.buildEditableInstallCommand()
		if !p.hasDependencies(d) {
			install = `if [[ $(cat pyproject.toml setup.py setup.cfg 2>/dev/null | tr -d '[:space:]') =~ (dependencies|install_requires)=\[[^]] ]]; then ` + install + "; fi"
		}
		d.addSetup(p.dir, install)
	}
	if p.usesPytest {
		d.addSetup(p.dir, create)
		d.addPytestInstall(p, p.buildPipInstallCommand())
	}
}

// buildEditableInstallCommand installs the build tools into the environment,
// because an isolated build would download them every time.
func (p pythonProject) buildEditableInstallCommand() string {
	tools := p.manifest.getStringList("build-system.requires")
	if len(tools) == 0 || strings.HasPrefix(cmp.Or(p.manifest.GetString("build-system.build-backend"), "setuptools"), "setuptools") {
		tools = append(tools, "setuptools>=70.1")
	} else {
		tools = append(tools, "editables")
	}
	extras := p.findTestGroups("project.optional-dependencies")
	if p.manifest.getValue("project") == nil {
		extras = listTestGroupNames() // pip ignores extras that do not exist
	}
	target := "."
	if len(extras) > 0 {
		target += "[" + strings.Join(extras, ",") + "]"
	}
	for _, group := range p.findTestGroups("dependency-groups") {
		tools = append(tools, p.manifest.getStringList("dependency-groups."+group)...)
	}
	return p.buildPipInstallCommand() + formatFlags(" ", tools) + "; " + p.buildPipInstallCommand() + " --no-build-isolation -e " + quoteShellWord(target)
}

func (d *Detector) addPytestInstall(p pythonProject, install string) {
	if p.usesPytest {
		d.addSetup(p.dir, p.venv+`/bin/python -c 'import importlib.util as u; exit(not u.find_spec("pytest"))' || `+install+" pytest")
	}
}

func (p pythonProject) buildPipInstallCommand() string {
	return p.venv + "/bin/python -m pip install -q"
}

func (p pythonProject) buildVenvCommand(options string) string {
	return "[ -d " + p.venv + " ] || python3 -m venv" + options + " " + p.venv
}

func listTestGroupNames() []string { return []string{"test", "tests", "testing", "dev"} }

// findTestGroups returns the extras or groups in table that tests are likely to need.
func (p pythonProject) findTestGroups(table string) []string {
	return slices.DeleteFunc(listTestGroupNames(), func(name string) bool {
		return p.manifest.GetTable(table)[name] == nil
	})
}

func (p pythonProject) isPackage(d *Detector) bool {
	return p.manifest.getValue("project") != nil || d.HasFile(p.dir, "setup.py")
}

func (p pythonProject) hasDependencies(d *Detector) bool {
	return len(p.manifest.getStringList("project.dependencies")) > 0 || p.manifest.getValue("project.dynamic") != nil ||
		len(p.findTestGroups("project.optional-dependencies"))+len(p.findTestGroups("dependency-groups")) > 0 ||
		strings.Contains(d.ReadText(p.dir, "setup.py")+d.ReadText(p.dir, "setup.cfg"), "_require")
}

// buildPythonPathPrefix lets tests import from a src layout that is not installed.
func (p pythonProject) buildPythonPathPrefix(d *Detector) string {
	if d.HasDir(path.Join(p.dir, "src")) {
		return `PYTHONPATH="$PWD/src" `
	}
	return ""
}

func (d *Detector) buildPythonTestCommands(p pythonProject) []string {
	switch {
	case len(p.testFiles) == 0:
		return nil
	case p.usesPytest:
		return []string{"python3 -m pytest"}
	case d.HasFile(p.dir, "manage.py"):
		return []string{"python3 manage.py test"}
	}
	// unittest discovery descends only into packages, so every other test directory needs its own run.
	var commands []string
	for _, test := range p.testFiles {
		start := path.Dir(test)
		for start != "." && d.HasFile(p.dir, start, "__init__.py") {
			start = path.Dir(start)
		}
		command := "python3 -m unittest discover"
		if start != "." {
			command += " -s " + quoteShellWord(start)
		}
		if !strings.HasPrefix(path.Base(test), "test") {
			command += " -p '*_test.py'"
		}
		if len(commands) <= maxCommands {
			commands = appendUnique(commands, command)
		}
	}
	return commands
}

// formatFlags prefixes each shell-quoted value with flag.
func formatFlags(flag string, values []string) string {
	var s strings.Builder
	for _, v := range values {
		s.WriteString(flag + quoteShellWord(v))
	}
	return s.String()
}
