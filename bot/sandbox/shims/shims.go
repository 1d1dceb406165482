// Package shims finds what the shims of version managers, such as mise, need in order to run with a different HOME.
//
// A shim selects a version by the working directory, so it must run in the sandbox:
// on the host, the manager would evaluate a checkout's untrusted configuration.
package shims

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/afk/afk/bot/text"
)

// WorkDirPlaceholder stands for the checkout's path in the values of Config.Env.
const WorkDirPlaceholder = "{work}"

// Config is what the sandbox must provide for the version managers in use.
type Config struct {
	Env           map[string]string
	ToolchainDirs []string          // mounted read-only, and searched for credential files
	MaskedPaths   []string          // a manager's own settings, which may contain credentials
	HomeFiles     map[string]string // contents by path relative to HOME
	HomeSymlinks  map[string]string // targets by path relative to HOME
}

type manager struct {
	rootVariable     string
	defaultRoot      string   // relative to HOME
	versionVariables []string // name patterns
	installGlobs     []string // relative to the root; a match may be a symlink to another directory
	configure        func(d *detector, root string)
}

// fnm and nvm put a toolchain's own directory on PATH, so they need no entry. The Rust ecosystem covers rustup.
var managers = []manager{
	{"MISE_DATA_DIR", ".local/share/mise", []string{"MISE_ENV"}, []string{"installs/*/*", "plugins/*"}, configureMise},
	{"ASDF_DATA_DIR", ".asdf", nil, []string{"installs/*/*", "plugins/*"}, configureAsdf},
	{"PYENV_ROOT", ".pyenv", []string{"PYENV_VERSION"}, []string{"versions/*"}, nil},
	{"RBENV_ROOT", ".rbenv", []string{"RBENV_VERSION"}, []string{"versions/*"}, nil},
	{"NODENV_ROOT", ".nodenv", []string{"NODENV_VERSION"}, []string{"versions/*"}, nil},
	{"GOENV_ROOT", ".goenv", []string{"GOENV_VERSION"}, []string{"versions/*"}, nil},
	{"JENV_ROOT", ".jenv", []string{"JENV_VERSION"}, []string{"versions/*"}, nil},
	{"VOLTA_HOME", ".volta", []string{"VOLTA_FEATURE_PNPM"}, []string{"tools/image/*/*"}, configureVolta},
	{"SDKMAN_DIR", ".sdkman", nil, []string{"candidates/*/*"}, nil},
}

type detector struct {
	env    map[string]string
	config Config
}

// Detect returns the configuration for the version managers that have a directory on searchPath. env is the job's environment.
func Detect(env map[string]string, searchPath []string) Config {
	d := &detector{env, Config{Env: map[string]string{}, HomeFiles: map[string]string{}, HomeSymlinks: map[string]string{}}}
	for _, m := range managers {
		root := d.resolvePath(m.rootVariable, m.defaultRoot)
		if slices.ContainsFunc(searchPath, func(dir string) bool { return strings.HasPrefix(dir, root+"/") }) {
			d.addManager(m, root)
		}
	}
	d.addCorepackCache()
	return d.config
}

func (d *detector) addManager(m manager, root string) {
	d.config.Env[m.rootVariable] = root
	d.config.ToolchainDirs = append(d.config.ToolchainDirs, root)
	for _, pattern := range m.installGlobs {
		d.config.ToolchainDirs = append(d.config.ToolchainDirs, listDirs(root, pattern)...)
	}
	d.passVariables(func(name string) bool { return text.MatchesAny(name, m.versionVariables) })
	if m.configure != nil {
		m.configure(d, root)
	}
}

// resolvePath returns the value of variable, or else defaultPath under HOME or the XDG directory that replaces it.
func (d *detector) resolvePath(variable, defaultPath string) string {
	path := filepath.Join("/", d.env["HOME"], defaultPath)
	for prefix, name := range map[string]string{".local/share/": "XDG_DATA_HOME", ".config/": "XDG_CONFIG_HOME", ".cache/": "XDG_CACHE_HOME"} {
		if rest, ok := strings.CutPrefix(defaultPath, prefix); ok && d.env[name] != "" {
			path = filepath.Join(d.env[name], rest)
		}
	}
	return filepath.Clean(cmp.Or(d.env[variable], path))
}

func (d *detector) passVariables(isSelected func(name string) bool) {
	for name, value := range d.env {
		if isSelected(name) {
			d.config.Env[name] = value
		}
	}
}

// copyLines copies the lines of the host's file at source that isSelected accepts to name under the sandbox's HOME.
func (d *detector) copyLines(source, name string, isSelected func(line string) bool) {
	content, _ := os.ReadFile(source) // the file is optional
	var selected strings.Builder
	for line := range strings.Lines(strings.TrimPrefix(string(content), "\uFEFF")) {
		line, _, _ = strings.Cut(line, "#")
		if line = strings.TrimSpace(line); line != "" && isSelected(line) {
			selected.WriteString(line + "\n")
		}
	}
	if selected.Len() > 0 {
		d.config.HomeFiles[name] = selected.String()
	}
}

func listDirs(root, pattern string) []string {
	paths, _ := filepath.Glob(filepath.Join(root, pattern))
	return slices.DeleteFunc(paths, func(path string) bool {
		info, err := os.Stat(path)
		return err != nil || !info.IsDir()
	})
}
