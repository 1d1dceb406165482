package ecosystem

import (
	"path"
	"slices"
	"strings"

	"github.com/afk/afk/bot/text"
)

func init() {
	Register(Ecosystem{
		Name:           "hooks",
		ConfigPatterns: []string{`\.pre-commit-config\.yaml|\.?lefthook(-local)?\.\w+`},
		ConfigDirs:     []string{`\.husky|\.git-?hooks|\.lefthook(-local)?`},
		SetupSteps:     map[string]SetupStep{"pre-commit": {Run: "pipx install pre-commit"}, "lefthook": {Run: "pipx install lefthook"}},
	})
}

// Hook stages, and parts of their commands.
const (
	PreCommitStage = "pre-commit"
	CommitMsgStage = "commit-msg"

	PreCommitConfigFile = ".pre-commit-config.yaml"
	// nodeBinPathPrefix puts a Node project's installed programs on PATH.
	nodeBinPathPrefix = `PATH="$PWD/node_modules/.bin:$PATH" `
	messageFileArg    = ` "$AFK_COMMIT_MESSAGE"`
)

var (
	conventionalToolPattern   = text.NewLazyRegexp(`(?i)commitlint|commitizen|conventional|\bcog verify|\bfeat\|`)
	conventionalConfigPattern = text.NewLazyRegexp(`^(\.commitlintrc|commitlint\.config\.|\.releaserc|release\.config\.|release-please-config\.json|` +
		`\.versionrc|cog\.toml|\.?cz\.(toml|json|yaml)|\.github/semantic\.yml)`)
	// LefthookConfigPattern matches the paths of lefthook's configuration.
	LefthookConfigPattern = text.NewLazyRegexp(`^(\.|\.config/)?lefthook\.(ya?ml|toml|jsonc?)$`)
	messageHookIDPattern  = text.NewLazyRegexp(`commit-msg|commitizen|gitlint|commitlint|conventional`)
)

func (d *Detector) detectHooks() {
	for _, p := range d.Paths {
		switch {
		case strings.Count(p, "/") > maxProjectDepth+1:
		case p == PreCommitConfigFile:
			d.addPreCommitHooks(p)
		case LefthookConfigPattern().MatchString(p):
			d.addLefthookHooks(p)
		case conventionalConfigPattern().MatchString(p):
			d.ConventionalTitles = true
		case text.ContainsWord(path.Base(p), PreCommitStage+" "+CommitMsgStage):
			d.addScriptHook(p)
		}
	}
	d.addPackageJSONHooks()
	// As in Git, pre-commit hooks run before commit-msg hooks.
	slices.SortStableFunc(d.Hooks, func(a, b Hook) int {
		if a.IsCommitMessageHook == b.IsCommitMessageHook {
			return 0
		} else if a.IsCommitMessageHook {
			return 1
		}
		return -1
	})
}

func (d *Detector) addHook(tool, stage, source, command string) {
	d.logDetection("%s's %s hook, from %s", tool, stage, source)
	d.Hooks = append(d.Hooks, Hook{Name: tool + " " + stage, Command: command, IsCommitMessageHook: stage == CommitMsgStage})
	if stage == CommitMsgStage && conventionalToolPattern().MatchString(command+d.ReadText(source)) {
		d.ConventionalTitles = true
	}
}

func (d *Detector) addPreCommitHooks(config string) {
	// no-commit-to-branch checks the branch name, which differs in the checkout.
	const run = "SKIP=no-commit-to-branch pre-commit run --color=never"
	d.addToolchain(PreCommitStage, "")
	d.addPrefetch(".", "if command -v pre-commit >/dev/null; then pre-commit install-hooks; fi")
	d.addHook(PreCommitStage, PreCommitStage, config, run+" --show-diff-on-failure")
	if messageHookIDPattern().MatchString(d.ReadText(config)) {
		d.addHook(PreCommitStage, CommitMsgStage, config, run+" --hook-stage commit-msg --commit-msg-filename"+messageFileArg)
	}
}

func (d *Detector) addLefthookHooks(config string) {
	source := d.ReadText(config)
	// Hooks may also be defined in extended or remote configuration files.
	if strings.Contains(source, PreCommitStage) || strings.Contains(source, "extends") || strings.Contains(source, "remotes") {
		d.addHook("lefthook", PreCommitStage, config, nodeBinPathPrefix+"NO_COLOR=1 lefthook run pre-commit --no-tty")
	}
	if strings.Contains(source, CommitMsgStage) {
		d.addHook("lefthook", CommitMsgStage, config, nodeBinPathPrefix+"NO_COLOR=1 lefthook run commit-msg --no-tty"+messageFileArg)
	}
	if !strings.Contains(d.ReadText("package.json"), "lefthook") {
		d.addToolchain("lefthook", "")
	}
}

// addScriptHook adds a hook script, invoked as its hook manager would invoke it.
func (d *Detector) addScriptHook(file string) {
	dir, stage, script := path.Dir(file), path.Base(file), quoteShellWord("./"+file)
	if stage == CommitMsgStage {
		script += messageFileArg
	}
	switch {
	case path.Base(dir) == ".husky" && !nonProjectDirPattern().MatchString(path.Dir(dir)+"/") || dir == ".husky":
		command := nodeBinPathPrefix + "sh -e " + script
		// Older hooks source a file that only husky's installer writes.
		if strings.Contains(d.ReadText(file), "husky.sh") {
			helper := quoteShellWord("./" + dir + "/_")
			command = "mkdir -p " + helper + "; echo '*' >" + helper + "/.gitignore; : >" + helper + "/husky.sh; " + command
		}
		d.addHook("husky", stage, file, command)
	case text.ContainsWord(dir, ".githooks .git-hooks githooks"):
		d.addHook(dir, stage, file, "if [ -x "+quoteShellWord(file)+" ]; then "+script+"; else bash "+script+"; fi")
	}
}

// addPackageJSONHooks adds the hooks defined in package.json.
func (d *Detector) addPackageJSONHooks() {
	manifest, _ := ParseDocument("package.json", d.ReadText("package.json"))
	d.ConventionalTitles = d.ConventionalTitles || manifest["commitlint"] != nil
	for _, key := range []string{"husky.hooks", "simple-git-hooks"} {
		tool, _, _ := strings.Cut(key, ".")
		if command := manifest.GetString(key + "." + PreCommitStage); command != "" {
			d.addHook(tool, PreCommitStage, "package.json", nodeBinPathPrefix+"sh -c "+quoteShellWord(command))
		}
		if command := manifest.GetString(key + "." + CommitMsgStage); command != "" {
			d.addHook(tool, CommitMsgStage, "package.json", `HUSKY_GIT_PARAMS="$AFK_COMMIT_MESSAGE" `+nodeBinPathPrefix+"sh -c "+quoteShellWord(command)+" sh"+messageFileArg)
		}
	}
}
