package ecosystem

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// NoChecksMessage is the line of BuildConfig.DetectionLog for a repository without checks.
const NoChecksMessage = "no checks: set them in the `verify` option"

const maxCommands = 100 // limit on detected setup commands, and on detected checks

// A Detector accumulates a BuildConfig from a tree.
type Detector struct {
	*FileIndex
	BuildConfig
	hasUserSetup bool
	testedDirs   map[string]bool // directories whose tests a check runs
}

// DetectBuildConfig detects the build configuration of base. Non-empty setup and
// checks replace the detected commands; the single word "none" means no commands.
func DetectBuildConfig(base Tree, setup, checks []string) (BuildConfig, error) {
	setup, setupGiven, err := parseUserCommands("setup", setup)
	if err != nil {
		return BuildConfig{}, err
	}
	checks, checksGiven, err := parseUserCommands("verify", checks)
	if err != nil {
		return BuildConfig{}, err
	}

	d := &Detector{FileIndex: NewFileIndex(base), hasUserSetup: setupGiven, testedDirs: map[string]bool{}}
	d.addEnv("CI=true")
	for _, e := range registeredEcosystems {
		if e.DetectProjects != nil {
			e.DetectProjects(d)
		}
	}
	if d.Err != nil && (!setupGiven || !checksGiven) {
		return BuildConfig{}, fmt.Errorf("cannot detect the checks: %w. Fix that on the base branch, or set both `setup` and `verify`", d.Err)
	}
	if setupGiven {
		d.Setup = setup
		d.logDetection("setup: from the `setup` option")
	}
	if checksGiven {
		d.Checks, d.Prefetch = nil, nil
		for _, command := range checks {
			d.addCheck(".", command, KindTest)
		}
		d.logDetection("checks: from the `verify` option")
	} else if len(d.Checks) == 0 {
		d.logDetection(NoChecksMessage)
	}
	if !setupGiven && len(d.Setup) > maxCommands || !checksGiven && len(d.Checks) > maxCommands {
		return BuildConfig{}, fmt.Errorf("the repository's projects need more than %d commands. Set `setup` and `verify` to commands that cover all projects", maxCommands)
	}

	d.Err = nil // the options replace what the unreadable manifest would have provided
	d.detectHooks()
	if setupGiven && len(setup) == 0 {
		d.Prefetch = nil
	}
	return d.BuildConfig, d.Err
}

// parseUserCommands handles the value "none" and reports whether the option was set.
func parseUserCommands(option string, commands []string) (_ []string, given bool, err error) {
	if !slices.ContainsFunc(commands, func(c string) bool { return strings.EqualFold(c, "none") }) {
		return commands, len(commands) > 0, nil
	}
	if len(commands) > 1 {
		return nil, false, fmt.Errorf("`%s` has both commands and the word none. Remove one or the other", option)
	}
	return nil, true, nil
}

func (d *Detector) logDetection(format string, args ...any) {
	d.DetectionLog = append(d.DetectionLog, fmt.Sprintf(format, args...))
}

func (d *Detector) addSetup(dir, command string) {
	d.Setup = appendUnique(d.Setup, prefixWithDir(dir, command))
}
func (d *Detector) addPrefetch(dir, command string) {
	d.Prefetch = appendUnique(d.Prefetch, prefixWithDir(dir, command))
}

func (d *Detector) addCheck(dir, command string, kind CheckKind) {
	command = prefixWithDir(dir, command)
	if !slices.Contains(d.ListCheckCommands(), command) {
		d.Checks = append(d.Checks, Check{Name: command, Command: command, Kind: kind, IsDeferrable: kind != KindTest})
	}
}

func (d *Detector) addBuildCheck(dir, command string)  { d.addCheck(dir, command, KindBuild) }
func (d *Detector) addStaticCheck(dir, command string) { d.addCheck(dir, command, KindStatic) }

// addTestCheck adds a check and marks dir as tested.
func (d *Detector) addTestCheck(dir, command string) {
	d.addCheck(dir, command, KindTest)
	d.testedDirs[dir] = true
}

func (d *Detector) addEnv(settings ...string) {
	for _, s := range settings {
		d.Env = appendUnique(d.Env, s)
	}
}

// prependPath prepends dir to the single PATH entry in Env.
func (d *Detector) prependPath(dir string) {
	i := slices.IndexFunc(d.Env, func(s string) bool { return strings.HasPrefix(s, "PATH=") })
	switch {
	case i < 0:
		d.addEnv("PATH=" + dir + ":$PATH")
	case !strings.Contains(d.Env[i], dir+":"):
		d.Env[i] = "PATH=" + dir + ":" + strings.TrimPrefix(d.Env[i], "PATH=")
	}
}

func (d *Detector) addToolchain(name, versionFile string) {
	if !slices.ContainsFunc(d.Toolchains, func(t Toolchain) bool { return t.Name == name }) {
		d.Toolchains = append(d.Toolchains, Toolchain{name, versionFile})
	}
}

// addGitExcludes excludes build output in dir from the agent's change,
// unless .gitignore already does.
func (d *Detector) addGitExcludes(dir string, patterns ...string) {
	ignored := d.ReadText(".gitignore") + "\n" + d.ReadText(dir, ".gitignore")
	var missing []string
	for _, p := range patterns {
		if !strings.Contains(ignored, path.Base(p)) {
			missing = append(missing, quoteShellWord("/"+path.Join(dir, p)))
		}
	}
	if len(missing) > 0 {
		d.addSetup(".", `mkdir -p .git/info && printf '\n%s\n' `+strings.Join(missing, " ")+" >>.git/info/exclude")
	}
}

func appendUnique(list []string, s string) []string {
	if slices.Contains(list, s) {
		return list
	}
	return append(list, s)
}

// prefixWithDir makes command run in dir, and fail if dir does not exist.
func prefixWithDir(dir, command string) string {
	switch {
	case dir == ".":
		return command
	case strings.HasPrefix(dir, "-"):
		dir = "./" + dir
	}
	if strings.ContainsAny(command, "|;") {
		return "cd " + quoteShellWord(dir) + "; " + command
	}
	return "cd " + quoteShellWord(dir) + " && " + command
}

// withOfflineFirst tries command with --offline, then falls back to the network.
func withOfflineFirst(command string) string {
	return command + " --offline 2>/dev/null || " + command
}
