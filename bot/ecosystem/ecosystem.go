// Package ecosystem holds all that afk knows about each language and its tools, in one
// self-registering file each. It reads trees and returns shell commands; it runs nothing.
package ecosystem

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// An Ecosystem describes one language or tool. Only Name is required.
type Ecosystem struct {
	Name           string
	Order          int // detection runs in ascending order
	DetectProjects func(*Detector)

	Extensions       []string          // of source files, without the dot
	TestPatterns     []string          // regexps for the end of a test file's path; see containsTestKeyword
	ConfigPatterns   []string          // regexps for the whole base name of a file that configures checks
	ConfigDirs       []string          // regexps for directories of such files
	ProjectManifests []string          // a new directory with one of these cannot affect existing tests
	ManifestMergers  map[string]Merger // by glob for the base name
	Tamper           TamperRules

	RegistryHosts    []string   // public registries, except those that ConfigureMirrors reports
	HostedRegistries [][]string // each group is allowed only if a mirror setting names one of its hosts

	// Job variables that reach the sandbox. A trailing * matches any suffix.
	EnvVariables         []string
	ToolchainVariables   []string // their paths are mounted
	CertificateVariables []string // their CA files are copied
	MirrorVariables      []string // their URLs are allowed, and stripped of credentials

	ProxyEnv         []string          // NAME=value entries that select afk's proxy, whose port replaces {port}
	ToolchainHomes   map[string]string // defaults of ToolchainVariables, relative to HOME
	ToolchainMarkers []string          // one of these next to a bin directory identifies a toolchain directory
	SystemPaths      []string          // globs for host paths to mount
	UserBinDirs      []string          // added to PATH, relative to HOME
	CredentialFiles  []string          // masked, relative to a toolchain directory

	ConfigureMirrors func(*MirrorConfig) error  // the error is logged
	QueryRegistry    func(*MirrorConfig) string // a slow lookup, deferred until a command requests a host
	LockFiles        map[string]LockFile        // by glob for the base name
	SetupSteps       map[string]SetupStep       // by Toolchain.Name
}

// A LockFile is a format that records registries' URLs. The zero value requires them.
type LockFile struct {
	OptionalURLPattern string // a regexp for a URL that the package manager can derive; {url} matches the registry's prefix
	Replacement        string
}

// RemoveRegistryURLs returns the content of the file p without optional URLs that start
// with prefix. isValid is false if p is a lock file that requires such a URL.
func RemoveRegistryURLs(p, content, prefix string) (cleaned string, isValid bool) {
	for _, e := range registeredEcosystems {
		for glob, format := range e.LockFiles {
			if isMatch, _ := path.Match(glob, path.Base(p)); !isMatch {
				continue
			}
			if format.OptionalURLPattern != "" {
				pattern := regexp.MustCompile(strings.ReplaceAll(format.OptionalURLPattern, "{url}", regexp.QuoteMeta(prefix)))
				content = pattern.ReplaceAllLiteralString(content, format.Replacement)
			}
			return content, !strings.Contains(content, prefix)
		}
	}
	return content, true
}

// TamperRules describe how the file p, which has one of the Extensions, can affect the base's tests.
type TamperRules struct {
	CanDisableTests       func(base, changed *FileIndex, p string) bool // p is an added test or helper
	IsTestHelper          func(base *FileIndex, p string) bool          // regardless of its name
	IsBuildInput          func(p string) bool                           // p is an added test whose removal breaks the build
	ShadowsRunner         func(base *FileIndex, p string) bool          // p is an added file with any extension
	ImportsAcrossProjects bool                                          // no entry's ProjectManifests isolate p
}

// A SetupStep is the workflow step that installs a toolchain.
type SetupStep struct {
	Action, Run          string   // exactly one is set; Action is pinned to the commit of the tag in its comment
	Inputs               []string // of Action, which also gets NAME-version-file; the sandbox cannot access its cache
	VersionInput         string   // replaces NAME-version-file
	NeedsVersionFile     bool     // the step is omitted unless the repository pins a version
	OptionalVersionFiles []string // these pin a version only if a line starts with the toolchain's name
}

// MirrorConfig translates the runner's package manager settings into the sandbox's.
type MirrorConfig struct {
	Env   []string          // output: NAME=value
	Files map[string]string // output: contents by path relative to HOME

	JobEnv               map[string]string
	ExpandPassedEnv      func(string) string // expands only HOME and the variables that `pass-env` allows
	TempDir, SandboxHome string
	ProxyPort            int // 0 if the sandbox is disabled

	ReadFile    func(path string) ([]byte, error)
	FindProgram func(name string) (realPath string)
	// RunProgram returns nil if program is not installed. env holds NAME=value entries and patterns of job variables.
	RunProgram func(env []string, program string, args ...string) ([]byte, error)
	// RegisterURLs allows the hosts in setting and strips its credentials. Every URL in the output must pass through it.
	RegisterURLs func(setting string) string
	// ExposeCAFile returns the sandbox path of a CA file, or "". It may copy the file to name under home, the tool's syntax for HOME.
	ExposeCAFile func(path, home, name string) string
}

var registeredEcosystems []Ecosystem

// Register adds e to the table, during initialization. Tests call unregister.
func Register(e Ecosystem) (unregister func()) {
	previous, previousPatterns := registeredEcosystems, getPathPatterns
	registeredEcosystems = append(slices.Clone(registeredEcosystems), e)
	slices.SortStableFunc(registeredEcosystems, func(a, b Ecosystem) int { return cmp.Compare(a.Order, b.Order) })
	getPathPatterns = sync.OnceValue(compilePatterns)
	return func() { registeredEcosystems, getPathPatterns = previous, previousPatterns }
}

// List returns the table in detection order. Callers must not modify it.
func List() []Ecosystem { return registeredEcosystems }

// CollectField returns common followed by one field of every entry.
func CollectField[T any](getField func(Ecosystem) []T, common ...T) []T {
	common = slices.Clip(common)
	for _, e := range registeredEcosystems {
		common = append(common, getField(e)...)
	}
	return common
}

// FindByExtension returns the entry for the source file p, or the zero value.
func FindByExtension(p string) Ecosystem {
	for i := range registeredEcosystems {
		if slices.Contains(registeredEcosystems[i].Extensions, strings.TrimPrefix(path.Ext(p), ".")) {
			return registeredEcosystems[i]
		}
	}
	return Ecosystem{}
}

// afk detects no projects of these ecosystems, but supports them in the user's commands.
func init() {
	Register(Ecosystem{Name: "shell", TestPatterns: []string{`\.bats`, `(_test|[.-](test|spec|test-d))\.sh`, `(^|/)(test[_-][^/]*|tests?)\.sh`}})
	Register(Ecosystem{Name: "elixir", TestPatterns: []string{`_test\.exs`}, RegistryHosts: []string{"repo.hex.pm", "builds.hex.pm"}})
	Register(Ecosystem{Name: "dart", TestPatterns: []string{`_test\.dart`}, RegistryHosts: []string{"pub.dev"}})
	Register(Ecosystem{Name: "r", SystemPaths: []string{"/etc/R"}})
	// These files can point a shim at another program, or set its environment.
	Register(Ecosystem{Name: "asdf", ToolchainVariables: []string{"ASDF_DIR"}, ConfigPatterns: []string{`\.tool-versions|\.?mise(\.[\w-]+)*\.toml`}})
}
