package tamper

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/afk/afk/bot/ecosystem"
	"github.com/afk/afk/bot/text"
)

const (
	maxScripts     = 2000 // limit on scripts scanned
	maxWorkingDirs = 20   // per script
)

// checkDependencies holds what the base's checks and hooks run, directly or
// through package scripts, Make targets and script files.
type checkDependencies struct {
	base        *ecosystem.FileIndex
	arguments   map[string]bool // every argument of every command
	files       map[string]bool // check scripts and the files that they read
	targetPaths map[string]bool // paths at which a file would make a Make target up to date
	visited     map[string]bool
	queue       []queuedScript

	packages  map[string]ecosystem.ConfigDocument // by directory
	makefiles map[string]ecosystem.Makefile
}

// A queuedScript is shell source with its possible working directories.
type queuedScript struct {
	source string
	dirs   []string
}

var (
	// Checks also reference production files, so ambiguous files are classified by name.
	checkNamePattern      = text.NewLazyRegexp(`(?i)(^|[/._-])(run)?(tests?|checks?|verify|lint|ci|asserts?|expected|golden|smoke)([/._-]|$)`)
	toolingDirPattern     = text.NewLazyRegexp(`(^|/)(\.?scripts?|tools|hack|\.?ci|\.github)/`)
	productDirPattern     = text.NewLazyRegexp(`(^|/)(src|lib|bin|app|cmd|pkg|internal)/`)
	sourceFilePattern     = text.NewLazyRegexp(`\.(go|rs|[ch]|cc|cpp|java|kt|py|rb|[cm]?[jt]sx?)$`)
	compiledFilePattern   = text.NewLazyRegexp(`\.([ch](pp|xx)?|cc|go|rs|java|kt)$`) // an input of $CC or the like, not a script
	interpreterPattern    = text.NewLazyRegexp(`^((ba|da|z)?sh|python[\d.]*|node|tsx|ts-node|bun|deno|ruby|perl|php|bats|\$)$`)
	commandWrapperPattern = text.NewLazyRegexp(`^(env|exec|command|time|timeout|nice|xargs|npx|cross-env|uv|poetry|run|\d+[smh]?|-.*|\w+=.*)$`)
	quotedPathPattern     = text.NewLazyRegexp(`["'\x60]([\w./-]+)["'\x60]`)
	shellSourcePattern    = text.NewLazyRegexp(`^(#!.*\b(ba|da|z)?sh\b|[^#]|#[^!])`)
)

func findCheckDependencies(base *ecosystem.FileIndex, config ecosystem.BuildConfig) *checkDependencies {
	r := &checkDependencies{
		base: base, arguments: map[string]bool{}, files: map[string]bool{}, targetPaths: map[string]bool{}, visited: map[string]bool{},
		packages: map[string]ecosystem.ConfigDocument{}, makefiles: map[string]ecosystem.Makefile{},
	}
	for _, check := range slices.Concat(config.Checks, config.FallbackChecks) {
		r.queue = append(r.queue, queuedScript{check.Command, []string{"."}})
	}
	for _, hook := range config.Hooks {
		r.queue = append(r.queue, queuedScript{hook.Command, []string{"."}})
	}
	if len(config.Hooks) > 0 {
		r.enqueueHookCommands()
	}
	for i := 0; i < len(r.queue) && i < maxScripts; i++ {
		r.scanScript(r.queue[i])
	}
	return r
}

var hookCommandPattern = text.NewLazyRegexp(`(?m)^[\s-]*"?(?:entry|run)"?\s*[:=]\s*["']?([^"'\n]+)`)

// enqueueHookCommands enqueues the commands in the pre-commit and lefthook configuration.
func (r *checkDependencies) enqueueHookCommands() {
	for _, config := range r.base.Paths {
		if config != ecosystem.PreCommitConfigFile && !ecosystem.LefthookConfigPattern().MatchString(config) {
			continue
		}
		for _, m := range hookCommandPattern().FindAllStringSubmatch(r.base.ReadText(config), -1) {
			r.queue = append(r.queue, queuedScript{m[1], []string{"."}})
		}
	}
}

func (r *checkDependencies) scanScript(s queuedScript) {
	dirs := s.dirs
	for _, c := range ecosystem.ParseCommands(s.source) {
		for i, arg := range c.Args {
			r.arguments[arg] = true
			if i > 0 && text.ContainsWord(c.Args[i-1], "cd pushd -C --prefix --cwd --dir") && len(dirs) < maxWorkingDirs {
				if dir := r.resolvePath(dirs, arg, r.base.HasDir); dir != "" && !slices.Contains(dirs, dir) {
					dirs = append([]string{dir}, dirs...)
				}
			}
		}
		r.scanFileArguments(c, dirs)
		for _, dir := range dirs {
			r.enqueuePackageScripts(c, dir)
			r.enqueueMakeTargets(c, dir)
		}
	}
}

// resolvePath returns the existing path that word refers to, or "". It ignores
// everything up to the last expansion, as in "$root/test.sh", or equals sign.
func (r *checkDependencies) resolvePath(dirs []string, word string, exists func(string) bool) string {
	word = strings.TrimPrefix(word[strings.LastIndexAny(word, "$=")+1:], "/")
	for _, dir := range dirs {
		if p := path.Join(dir, word); exists(p) {
			return p
		}
	}
	return ""
}

func (r *checkDependencies) isFile(p string) bool { return r.base.HasFile(p) }

func (r *checkDependencies) scanFileArguments(c ecosystem.ShellCommand, dirs []string) {
	program := max(0, slices.IndexFunc(c.Args, func(arg string) bool { return !commandWrapperPattern().MatchString(arg) }))
	interpreted := interpreterPattern().MatchString(path.Base(c.Args[program]))
	for i, arg := range c.Args {
		file := r.resolvePath(dirs, arg, r.isFile)
		if file == "" && i > 0 && c.Args[i-1] == "-m" {
			file = r.resolvePath(dirs, strings.ReplaceAll(arg, ".", "/")+".py", r.isFile)
		}
		if file == "" {
			continue
		}
		executed := i == program && strings.Contains(arg, "/") || i > program && interpreted && !compiledFilePattern().MatchString(file)
		interpreted = interpreted && !executed // the remaining arguments belong to the script
		configures := text.ContainsWord(strings.Split(arg, "=")[0], configFlags) || i > 0 && text.ContainsWord(c.Args[i-1], configFlags)
		switch {
		case configures && !productDirPattern().MatchString(file), executed && isExecutedAsCheck(file, c):
			r.addScript(file, dirs)
		case text.ContainsWord(c.Args[program], ". source") && (checkNamePattern().MatchString(file) || toolingDirPattern().MatchString(file)):
			r.addScript(file, dirs)
		case checkNamePattern().MatchString(file) && !sourceFilePattern().MatchString(file):
			r.files[file] = true
		}
	}
}

const configFlags = "--config --config-file --project --require --import --loader --rcfile --makefile"

// isExecutedAsCheck distinguishes a check script from the program under test.
func isExecutedAsCheck(file string, c ecosystem.ShellCommand) bool {
	return checkNamePattern().MatchString(file) || !c.IsOutputCaptured && !productDirPattern().MatchString(file)
}

func (r *checkDependencies) addScript(file string, dirs []string) {
	r.files[file] = true
	if !r.markVisited(file) {
		return
	}
	dirs = append([]string{path.Dir(file)}, dirs[:min(len(dirs), maxWorkingDirs)]...)
	source := r.base.ReadText(file)
	if text.ContainsWord(cmp.Or(path.Ext(file), ".sh"), ".sh .bash .bats") && shellSourcePattern().MatchString(source) {
		r.queue = append(r.queue, queuedScript{source, dirs})
		return
	}
	// In other languages, approximate dependencies by string literals that name tooling files.
	for _, m := range quotedPathPattern().FindAllStringSubmatch(source, -1) {
		for _, ext := range []string{"", ".js", ".ts"} {
			named := r.resolvePath(dirs, m[1]+ext, r.isFile)
			if toolingDirPattern().MatchString(named) || checkNamePattern().MatchString(named) && !productDirPattern().MatchString(named) {
				r.addScript(named, dirs)
			}
		}
	}
}

var scriptRunnerPattern = text.NewLazyRegexp(`^(npm|pnpm|yarn|bun|run-[sp]|npm-run-all2?|concurrently|turbo|nx|lerna|--run)$`)

func (r *checkDependencies) enqueuePackageScripts(c ecosystem.ShellCommand, dir string) {
	if !slices.ContainsFunc(c.Args, scriptRunnerPattern().MatchString) {
		return
	}
	if r.packages[dir] == nil {
		r.packages[dir], _ = ecosystem.ParseDocument("package.json", r.base.ReadText(dir, "package.json"))
	}
	scripts := r.packages[dir].GetTable("scripts")
	for name, source := range scripts {
		named := slices.ContainsFunc(c.Args, func(arg string) bool { return matchesScriptName(arg, name) })
		if source, ok := source.(string); ok && named && r.markVisited(dir+"\x00script\x00"+name) {
			r.arguments[name] = true
			r.queue = append(r.queue, queuedScript{source, []string{dir}})
		}
	}
}

// matchesScriptName reports whether arg makes a package manager run the script name:
// directly, as a pre or post script, or through a pattern such as test:*.
func matchesScriptName(arg, name string) bool {
	arg = strings.TrimPrefix(arg, "npm:")
	if prefix, _, isPattern := strings.Cut(arg, "*"); isPattern {
		return prefix != "" && strings.HasPrefix(name, prefix)
	}
	return name == arg || name == "pre"+arg || name == "post"+arg || arg == "t" && name == "test"
}

func (r *checkDependencies) enqueueMakeTargets(c ecosystem.ShellCommand, dir string) {
	makeIndex := slices.Index(c.Args, "make")
	if makeIndex < 0 {
		return
	}
	file := r.base.FindFirstFile(dir, ecosystem.ListMakefileNames()...)
	if i := slices.Index(c.Args, "-f"); i > makeIndex && i+1 < len(c.Args) {
		file = r.base.FindFirstFile(dir, c.Args[i+1])
	}
	if file == "" {
		return
	}
	if !r.files[file] || r.makefiles[file].Rules == nil {
		r.files[file], r.makefiles[file] = true, ecosystem.ParseMakefile(r.base.ReadText(file))
	}
	for _, target := range c.Args[makeIndex+1:] {
		if m := r.makefiles[file]; m.Rules[target] != nil && r.markVisited(file+"\x00target\x00"+target) {
			for name := range m.Rules {
				r.targetPaths[path.Join(dir, name)] = true
			}
			r.queue = append(r.queue, queuedScript{m.BuildScript(target), []string{dir}})
		}
	}
}

func (r *checkDependencies) markVisited(key string) bool {
	first := !r.visited[key] && len(r.visited) < maxScripts
	if first {
		r.visited[key] = true
	}
	return first
}

// mayRunScript reports whether the checks may run a script with this name in any package.
func (r *checkDependencies) mayRunScript(name string) bool {
	for word := range r.arguments {
		if matchesScriptName(word, name) {
			return true
		}
	}
	return false
}
