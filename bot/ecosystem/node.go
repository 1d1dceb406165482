package ecosystem

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/afk/afk/bot/text"
)

type nodePackageManager struct {
	program         string
	npmPackage      string // the package that provides program
	defaultVersion  string // installed if the runner lacks program and no version is pinned
	lockedInstall   string // installs from the lock file
	unlockedInstall string // installs without writing one
}

func getPackageManager(name string) nodePackageManager {
	switch name {
	case "pnpm":
		return nodePackageManager{"pnpm", "pnpm", "12",
			"pnpm install --frozen-lockfile --prefer-offline",
			"pnpm install --no-lockfile --no-frozen-lockfile --prefer-offline"}
	case "yarn":
		return nodePackageManager{"yarn", "yarn", "1",
			"yarn install --frozen-lockfile --prefer-offline",
			"yarn install --no-lockfile --prefer-offline"}
	case "berry":
		return nodePackageManager{"yarn", "@yarnpkg/cli-dist", "4", "yarn install --immutable", "yarn install --no-immutable"}
	case "bun":
		return nodePackageManager{"bun", "bun", "1", "bun install --frozen-lockfile", "bun install --no-save"}
	}
	return nodePackageManager{program: "npm",
		lockedInstall:   "npm ci --prefer-offline --no-audit --no-fund",
		unlockedInstall: "npm install --no-package-lock --prefer-offline --no-audit --no-fund"}
}

// listLockFiles lists npm last: next to another lock file, npm's is usually stale.
func listLockFiles() [][]string {
	return [][]string{
		{"pnpm", "pnpm-lock.yaml"},
		{"bun", "bun.lock", "bun.lockb"},
		{"yarn", "yarn.lock"},
		{"npm", "package-lock.json", "npm-shrinkwrap.json"},
	}
}

var packageManagerFieldPattern = text.NewLazyRegexp(`^(npm|pnpm|yarn|bun)(?:@(\d+\.\d+\.\d+(?:-[\w.]+)?))?`)

func (d *Detector) detectNode() {
	members := map[string]bool{}
	for _, dir := range d.findProjectDirs("package.json") {
		if members[dir] || len(d.Checks) > maxCommands {
			continue
		}
		_, lock := d.findLockFile(dir, "")
		if lock == "" && d.isDirTested(dir) && d.findNearestFile(path.Dir(dir), "package.json") != "" && dir != "." {
			continue // part of the parent package
		}
		manifest := d.readDocument(dir, "package.json")
		workspace := d.listWorkspaceMembers(dir, manifest)
		for _, member := range workspace {
			members[member] = true
		}
		d.addNodeProject(dir, manifest, workspace)
	}
}

func (d *Detector) addNodeProject(dir string, manifest ConfigDocument, workspace []string) {
	pinned := append(packageManagerFieldPattern().FindStringSubmatch(manifest.GetString("packageManager")), "", "", "")
	name, lock := d.findLockFile(dir, pinned[1])
	if name == "yarn" && d.isYarnBerry(dir, pinned[2]) {
		name = "berry"
	}
	m := getPackageManager(name)
	d.logDetection("%s, from %s", m.program, cmp.Or(lock, path.Join(dir, "package.json")))
	d.addToolchain("node", d.findNodeVersionFile(dir, manifest))
	d.addPackageManagerInstall(dir, m, pinned[2])

	switch {
	case name == "berry": // Yarn Berry runs no script before an install, and always writes a lock file
		d.addGitExcludes(dir, ".pnp.*", ".yarn/install-state.gz", ".yarn/unplugged")
		if lock == "" {
			d.addGitExcludes(dir, "yarn.lock")
			m.lockedInstall = m.unlockedInstall
		}
		d.addSetup(dir, m.lockedInstall)
	case lock != "":
		d.addSetup(dir, m.lockedInstall)
	case len(workspace) > 0:
		d.addSetup(dir, m.unlockedInstall)
	default: // skip the install until package.json has dependencies
		d.addSetup(dir, `if grep -qi 'dependencies"' package.json; then `+m.unlockedInstall+"; fi")
	}

	if d.HasFile(dir, "turbo.json") || d.HasFile(dir, "nx.json") {
		d.addEnv("TURBO_FORCE=true", "NX_SKIP_NX_CACHE=true", "NX_DAEMON=false")
	}
	for _, script := range listCheckScripts() {
		if d.addScriptCheck(dir, manifest, m, script) {
			continue
		}
		for _, member := range workspace {
			// Members must be built in dependency order, and other checks must not use up maxCommands.
			if len(d.Checks) <= maxCommands && (script.kind == KindTest || script.kind == KindStatic && len(d.Checks) < maxCommands/2) {
				d.addScriptCheck(member, d.readDocument(member, "package.json"), m, script)
			}
		}
	}
}

// A checkScript is a package script that is used as a check.
type checkScript struct {
	kind  CheckKind
	names []string // aliases, in order of preference
}

// listCheckScripts lists the build first, because the others may need its output.
func listCheckScripts() []checkScript {
	return []checkScript{
		{KindBuild, []string{"build"}},
		{KindTest, []string{"test", "test:ci", "test:unit"}},
		{KindStatic, []string{"typecheck", "type-check", "check-types", "check:types"}},
		{KindStatic, []string{"lint", "lint:check", "lint:ci"}},
		{KindStatic, []string{"format:check", "format-check", "check-format", "check:format", "fmt:check", "prettier:check"}},
	}
}

// ListCheckScriptNames returns the package scripts used as checks, each with its aliases.
func ListCheckScriptNames() (names [][]string) {
	for _, script := range listCheckScripts() {
		names = append(names, script.names)
	}
	return names
}

// addScriptCheck adds the first of script's names that is usable as a check, and reports whether it found one.
func (d *Detector) addScriptCheck(dir string, manifest ConfigDocument, m nodePackageManager, script checkScript) bool {
	scripts := manifest.GetTable("scripts")
	for _, name := range script.names {
		if isNoOpScript(scripts.GetString(name)) {
			continue
		}
		command := m.program + " run " + name
		effect := findSideEffect(command, func(c ShellCommand) []string { return listReferencedScripts(scripts, c) })
		switch {
		case script.kind == KindTest && effect <= effectWrite: // the tests are indispensable, and a rewritten file is reported
			d.addTestCheck(dir, command)
		case effect == effectNone:
			d.addCheck(dir, command, script.kind)
		default:
			d.logDetection("not used: `%s`, from %s, because it rewrites files, watches or deploys", command, path.Join(dir, "package.json"))
			continue
		}
		return true
	}
	return false
}

// listReferencedScripts returns the scripts that c names, directly or by a pattern such as lint:*, with their pre and post scripts.
func listReferencedScripts(scripts ConfigDocument, c ShellCommand) (sources []string) {
	if !text.ContainsWord(c.Args[0], "npm pnpm yarn bun node npx cross-env run-s run-p npm-run-all npm-run-all2 concurrently") {
		return nil
	}
	for _, arg := range strings.Fields(strings.Join(c.Args[1:], " ")) {
		arg = strings.TrimPrefix(arg, "npm:")
		names := []string{arg}
		if prefix, _, isPattern := strings.Cut(arg, "*"); isPattern && prefix != "" {
			names = slices.DeleteFunc(slices.Sorted(maps.Keys(scripts)), func(name string) bool { return !strings.HasPrefix(name, prefix) })
		}
		for _, name := range names {
			if scripts[name] != nil {
				sources = append(sources, scripts.GetString("pre"+name), scripts.GetString(name), scripts.GetString("post"+name))
			}
		}
	}
	return sources
}

// findLockFile returns dir's package manager and lock file. A non-empty pinnedManager restricts the search.
func (d *Detector) findLockFile(dir, pinnedManager string) (name, lock string) {
	for _, l := range listLockFiles() {
		if lock := d.FindFirstFile(dir, l[1:]...); lock != "" && (pinnedManager == "" || pinnedManager == l[0]) {
			return l[0], lock
		}
	}
	if pinnedManager == "" && d.HasFile(dir, "pnpm-workspace.yaml") {
		return "pnpm", ""
	}
	return pinnedManager, ""
}

func (d *Detector) isYarnBerry(dir, pinned string) bool {
	if pinned != "" {
		return !strings.HasPrefix(pinned, "1.")
	}
	return d.HasFile(dir, ".yarnrc.yml") || strings.Contains(d.ReadText(dir, "yarn.lock"), "\n__metadata:")
}

// addPackageManagerInstall installs m if the runner lacks it or has a version other
// than pinned. It uses npm because Corepack would bypass a configured mirror.
func (d *Detector) addPackageManagerInstall(dir string, m nodePackageManager, pinned string) {
	if m.npmPackage == "" {
		return
	}
	present := "command -v " + m.program + " >/dev/null"
	if version := `"$(` + m.program + ` --version 2>/dev/null)"`; pinned != "" {
		present = "[ " + version + " = " + pinned + " ]"
	} else if m.npmPackage != m.program {
		present = "[[ " + version + " = [2-9].* ]]"
	}
	d.addToolchain(m.program, "")
	d.prependPath("$HOME/.local/bin")
	d.addSetup(dir, present+" || npm install --global --prefix ~/.local --no-audit --no-fund "+m.npmPackage+"@"+cmp.Or(pinned, m.defaultVersion))
	if m.program == "pnpm" { // by default, pnpm keeps its store on the checkout's file system
		d.addEnv("npm_config_store_dir=$HOME/.pnpm-store", "pnpm_config_store_dir=$HOME/.pnpm-store")
	}
}

func (d *Detector) findNodeVersionFile(dir string, manifest ConfigDocument) string {
	file := d.findNearestFile(dir, ".nvmrc", ".node-version")
	if file == "" && cmp.Or(manifest.GetString("volta.node"), manifest.GetString("engines.node")) != "" {
		return path.Join(dir, "package.json")
	}
	return file
}

// listWorkspaceMembers returns the package directories of the workspace at dir.
func (f *FileIndex) listWorkspaceMembers(dir string, manifest ConfigDocument) []string {
	globs := slices.Concat(manifest.getStringList("workspaces"), manifest.getStringList("workspaces.packages"),
		f.readDocument(dir, "pnpm-workspace.yaml").getStringList("packages"))
	if len(globs) == 0 {
		return nil
	}
	var members []string
	for _, p := range f.listFilesUnder(dir) {
		member, ok := strings.CutSuffix(p, "/package.json")
		if ok && !strings.Contains(p, "node_modules/") && matchesGlobList(globs, member) {
			members = append(members, path.Join(dir, member))
		}
	}
	slices.Sort(members)
	return members
}

// matchesGlobList reports whether the last glob that matches name is not negated.
func matchesGlobList(globs []string, name string) (matched bool) {
	for _, glob := range globs {
		glob, negated := strings.CutPrefix(glob, "!")
		if ok, _ := doublestar.Match(path.Clean(glob), name); ok {
			matched = !negated
		}
	}
	return matched
}
