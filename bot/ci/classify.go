package ci

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/afk/afk/bot/text"
)

const reasonPublishes = "it deploys, publishes or uploads"

// The patterns below match a command's program and its operands, joined by spaces.
var (
	publishCommand   = text.NewLazyRegexp(`^(gh|aws|az|gcloud|gsutil|kubectl|heroku|vercel|netlify|wrangler|firebase|flyctl|ssh|scp|sftp|codecov|coveralls|goveralls|php-coveralls|codacy\S*|sonar-scanner|semantic-release|gh-pages|chromatic|pkg-pr-new|np|release-it)( |$)|^(terraform|tofu|pulumi|helm) (apply|destroy|up|upgrade|install)\b|^(goreleaser|rake|make|just|task|npm( run)?|pnpm( run)?|yarn( run)?|bun( run)?|cargo) release( |$)|^goreleaser$`)
	publishOperand   = text.NewLazyRegexp(`(?i)^(\S*[:_-])?(publish|deploy|upload|push|coveralls|codecov)([:_.-]\S*|(?-i:[A-Z])\w*)?$`)
	installCommand   = text.NewLazyRegexp(`^((npm|pnpm|yarn|bun|nub) (ci|i|install|add|clean-install|update|rm|remove|uninstall|config)|(pip3?|pipx|uv pip|uv tool|uv python|poetry|pdm|pipenv|gem|cargo|go|deno|dotnet tool|pre-commit) install|(bundle|composer|composer bin \S+) (install|update|require|remove|config)|uv (sync|venv)|pdm sync|venv|virtualenv|go (mod download|get)|cargo (fetch|update|generate-lockfile)|pip3? uninstall|dotnet (tool )?restore|mix (deps\.get|local\.\w+)|(dart|flutter) pub get|git submodule|(mvnw?) dependency:\S+)( |$)|^(yarn|bundle)$`)
	toolchainCommand = text.NewLazyRegexp(`^(rustup|corepack|nvm|sdk) `)
	listingCommand   = text.NewLazyRegexp(`^((npm|pnpm|yarn) (ls|list|why|config get)|(pip3?|uv pip|gem) (list|freeze)|(bundle|composer|poetry) (show|env)|cargo tree)( |$)`)
	mutatingCommand  = text.NewLazyRegexp(`prefer-lowest|minimal-versions|resolution[= ]lowest|--precise|^(npm|pnpm|yarn|bun|nub) (i|install|add) (.*\w@[\^~]?(\d|\$|next|beta|canary|latest)|.*--(prod|omit[= ]dev))|^(npm|pnpm|yarn|bun|composer|pip3?) (rm|remove|uninstall)|^sed (-\S+ )*-i|^git apply|^patch |^\S+ run \S+:fix$`)
	checkoutCommand  = text.NewLazyRegexp(`^git (checkout|switch|reset|restore|stash|clean|merge|rebase|pull|commit)\b`)
	offlineCommand   = text.NewLazyRegexp(`^(go (test|build|vet)|cargo (test|build|check|clippy|fmt|doc))( |$)`)
	buildScript      = text.NewLazyRegexp(`^(npm|pnpm|yarn|bun|nub) (run )?build$`)
	buildCommand     = text.NewLazyRegexp(`^(go (build|install)|cargo (build|check|doc)|(dotnet|npm) (build|pack)|cmake|tsc)( |$)`)
	setupName        = text.NewLazyRegexp(`(?i)^(install|set ?up) [^&,+/]*(dependencies|deps|packages|tools)$`)
	staticName       = text.NewLazyRegexp(`(?i)lint|fmt|format|style|prettier|biome|clippy|\bvet\b|staticcheck|\bruff\b|\bblack\b|flake8|isort|mypy|pyright|typ(es|ing|e-?check|os)|\btsd\b|rubocop|standard|phpstan|psalm|phpcs|cs-fixer|spell|shellcheck|pre-commit|spotless|tidy|\bgenerate\b|cppcheck|knip|madge|\bvalidate\b|audit|vuln|^git (diff|status)|^(diff|cmp|grep)\b`)
	testName         = text.NewLazyRegexp(`(?i)(\b|_)(c|py|go|next|vi|unit|smoke)?tests?(\b|_|sum)|\b(r?spec|jest|mocha|ava|tap|borp|phpunit|pest|tox|nox|bats|e2e|unit|cov|coverage|nextest)\b|^(make|ninja)\b.* (dist)?check\b|^(mvnw?|gradlew?)\b.* (verify|package|install|check|build)\b|^rake$`)
)

func getKindOfName(name string) Kind {
	switch {
	case staticName().MatchString(name):
		return KindStatic
	case testName().MatchString(name):
		return KindTest
	}
	return KindBuild
}

func isReadOnly(program string) bool {
	return text.ContainsWord(program, "echo printf cat ls pwd env printenv which type command uname nproc date true : set cd pushd popd export df free head tail lscpu whoami envinfo readlink realpath")
}

func isUtility(program string) bool {
	return isReadOnly(program) || text.ContainsWord(program, "mkdir cp mv rm ln touch chmod sed awk tr cut sort uniq wc tee find tar test [ exit false return sleep source . read shift trap unset eval exec wait dirname basename mktemp ulimit break continue shopt umask")
}

// unwrapCommand removes the prefixes that run another command, such as env and timeout.
func unwrapCommand(words []string) []string {
	for len(words) > 1 && text.ContainsWord(words[0], "sudo env time timeout nice exec xargs cross-env xvfb-run") {
		words = words[1:]
		for len(words) > 0 && (strings.Contains(words[0], "=") || strings.IndexAny(words[0], "-0123456789") == 0) {
			words = words[1:]
		}
	}
	return words
}

// getOperands returns the arguments that are not options.
func getOperands(arguments []string) []string {
	return slices.DeleteFunc(slices.Clone(arguments), func(word string) bool { return word == "" || word[0] == '-' || word[0] == '+' })
}

// unwrapRunner removes the prefixes that run a tool of the project's environment, such as npx.
func (a analyzer) unwrapRunner(words []string) []string {
	for len(words) > 1 {
		runner := words[0] + " " + words[1]
		switch {
		case text.ContainsWord(words[0], "npx bunx pnpx uvx"):
			a.result.downloads, words = true, words[1:]
		case slices.Contains([]string{"uv run", "pipx run", "pnpm dlx", "yarn dlx", "hatch run"}, runner):
			a.result.downloads, words = true, words[2:]
		case slices.Contains([]string{"bundle exec", "poetry run", "pdm run", "pipenv run", "pnpm exec", "npm exec", "python -m", "python3 -m"}, runner):
			words = words[2:]
		default:
			return words
		}
		for len(words) > 0 && strings.HasPrefix(words[0], "-") {
			words = words[1:]
		}
	}
	return words
}

// analyzeCall classifies one simple command.
func (a analyzer) analyzeCall(words []string) {
	if len(words) > 0 && words[0] == "sudo" && a.depth == 0 {
		a.result.addReason("it needs root")
	}
	if words = a.unwrapRunner(unwrapCommand(words)); len(words) == 0 {
		return
	}
	program, _, _ := strings.Cut(path.Base(words[0]), "@")
	if name, isVariable := strings.CutPrefix(program, "$"); isVariable {
		program = strings.ToLower(name) // by convention, $PIP is pip
	}
	operands := getOperands(words[1:])
	command := strings.Join(append([]string{program}, operands...), " ")
	if a.depth == 0 && !slices.Contains(words, "-g") && mutatingCommand().MatchString(strings.Join(words, " ")) {
		a.result.mutates = true
	}
	if a.depth == 0 && (strings.HasPrefix(command, "nvm install") || strings.HasPrefix(command, "sdk install")) {
		a.result.installsToolchain = true
	}
	switch {
	case isReadOnly(words[0]), toolchainCommand().MatchString(command) && !strings.HasPrefix(command, "rustup run"), isVersionQuery(words), listingCommand().MatchString(command):
	case program == "source" || program == ".":
		a.result.hasEffect = true
		a.followCallees(program, words, operands)
	case isUtility(words[0]):
		a.result.hasEffect = true
		a.result.mutates = a.result.mutates || a.depth == 0 && program == "rm" && slices.ContainsFunc(operands, a.isTracked)
	case installCommand().MatchString(command):
		a.analyzeInstall(program, words, command)
	case isPublishing(program, command, words) && (program != "curl" || a.depth > 0):
		a.result.addReason(reasonPublishes)
	case a.depth == 0 && text.ContainsWord(program, "docker docker-compose podman"):
		a.result.addReason("it needs Docker")
	case a.depth == 0 && text.ContainsWord(program, "apt apt-get brew choco snap apk yum dnf"):
		a.result.addReason("it installs system packages")
	case a.depth == 0 && (program == "curl" || program == "wget" || strings.HasPrefix(command, "git clone") || strings.HasPrefix(command, "git fetch") || strings.HasPrefix(command, "playwright install")):
		a.result.addReason("it needs the network")
	case a.depth == 0 && checkoutCommand().MatchString(command):
		a.result.addReason("it changes the commit or the files under test")
	case strings.HasPrefix(command, "git config"):
		a.result.hasEffect = true
	default:
		scriptCount, kind := len(a.visited), a.result.kind
		a.followCallees(program, words, operands)
		if buildScript().MatchString(command) {
			// What a build script calls, such as a formatter of its output, does not make it a check.
			a.result.kind = kind
			a.result.addKind(KindBuild)
			return
		}
		a.analyzeCheck(program, words, command, len(a.visited) > scriptCount)
	}
}

// isTracked reports whether name is a file or directory of the base commit.
func (a analyzer) isTracked(name string) bool {
	name = path.Join(a.directory, name)
	directory := name + "/"
	return a.reader.paths[name] || slices.ContainsFunc(a.reader.tree.Paths, func(file string) bool { return strings.HasPrefix(file, directory) })
}

func isVersionQuery(words []string) bool {
	return len(words) == 2 && (text.ContainsWord(words[1], "--version -version version -V --info") || words[0] == "go" && words[1] == "env" ||
		words[1] == "-v" && text.ContainsWord(words[0], "node npm ruby php yarn pnpm"))
}

func isPublishing(program, command string, words []string) bool {
	if program == "curl" {
		return slices.ContainsFunc(words, func(word string) bool {
			return text.MatchesAny(word, []string{"-T", "-d", "-F", "-X*", "--data*", "--form*", "--upload-file", "--json", "--request"}) || strings.Contains(word, "codecov")
		})
	}
	if text.ContainsWord(program, "grep diff cmp") || slices.Contains(words, "--dry-run") || slices.Contains(words, "--snapshot") {
		return false
	}
	return publishCommand().MatchString(command) || slices.ContainsFunc(getOperands(words), func(word string) bool {
		// A path counts only as a script: the tests of an upload feature are not an upload.
		if word == words[0] || text.ContainsWord(program, "bash sh node python python3 ruby tsx") {
			word = path.Base(word)
		}
		return publishOperand().MatchString(word) && !testName().MatchString(word) && !strings.Contains(word, "MavenLocal")
	})
}

func (a analyzer) analyzeInstall(program string, words []string, command string) {
	isGlobal := slices.Contains(words, "-g") || slices.Contains(words, "--global")
	a.result.addKind(KindSetup)
	a.result.downloads, a.result.hasInstall = true, true
	switch {
	case program == "pip" || program == "pip3" || strings.HasPrefix(command, "uv pip"):
		a.result.installers["pip"] = true
	case strings.HasPrefix(command, "go install"), program == "npm" && isGlobal, program == "gem", program == "bundle", program == "pipx", strings.HasPrefix(command, "cargo install"):
		a.result.installers[program] = true
	}
}

// analyzeCheck classifies a command by its name. isWrapper says that the scripts it runs are already analyzed.
func (a analyzer) analyzeCheck(program string, words []string, command string, isWrapper bool) {
	kind := getKindOfName(command)
	switch {
	case kind == KindBuild && isWrapper && a.result.kind != "":
		kind = ""
	case text.ContainsWord(program, "cmake configure meson") && !slices.ContainsFunc(words, func(word string) bool { return text.ContainsWord(word, "--build --install -E compile test") }):
		a.result.configures, kind = a.result.configures || a.depth == 0, KindBuild
	case strings.HasPrefix(command, "go test"), strings.HasPrefix(command, "cargo test"), text.ContainsWord(program, "pytest ctest mocha jest vitest rspec phpunit"):
		kind = KindTest
	case program == "tsc" && slices.Contains(words, "--noEmit"):
		kind = KindStatic
	case buildCommand().MatchString(command) && program != "cmake", program == "cmake" && kind == KindBuild:
		kind = KindBuild
	case strings.HasPrefix(command, "go run") && strings.Contains(command, "@"):
		a.result.downloads, a.result.installers["go"] = true, true
	case text.ContainsWord(program, "grep diff cmp git") && a.depth > 0:
		kind = ""
	case kind == KindBuild:
		a.result.hasUnknownCall = true
	}
	// These tools resolve dependencies themselves, so workflows have no installation step for them.
	a.result.downloads = a.result.downloads || text.ContainsWord(program, "tox nox pre-commit mvn mvnw gradle gradlew sbt")
	a.result.addKind(kind)
	if text.ContainsWord(program, "go cargo dotnet") && !a.needsOnlyRootDependencies(program, words, command) {
		a.result.installers["fetch "+program] = true
	}
}

// needsOnlyRootDependencies reports whether the default setup of the root project downloads all that command needs.
func (a analyzer) needsOnlyRootDependencies(program string, words []string, command string) bool {
	manifest := map[string]string{"go": "go.mod", "cargo": "Cargo.toml"}[program]
	return a.directory == "." && a.reader.paths[manifest] && offlineCommand().MatchString(command) &&
		!slices.ContainsFunc(words, func(word string) bool {
			return text.ContainsWord(strings.Split(word, "=")[0], "-C -modfile --manifest-path")
		})
}

// followCallees analyzes the scripts, package scripts and Make targets that a command runs.
func (a analyzer) followCallees(program string, words, operands []string) {
	for i, word := range words[:len(words)-1] {
		if text.ContainsWord(word, "-C --prefix --cwd --dir") {
			a.directory = path.Join(a.directory, words[i+1])
			operands = slices.DeleteFunc(slices.Clone(operands), func(operand string) bool { return operand == words[i+1] })
		}
	}
	switch program {
	case "npm", "pnpm", "yarn", "bun", "nub", "run-s", "run-p", "npm-run-all":
		for _, operand := range operands {
			a.followPackageScripts("package.json", operand)
		}
	case "composer":
		for _, operand := range operands {
			a.followPackageScripts("composer.json", operand)
		}
	case "make":
		targets := slices.DeleteFunc(slices.Clone(operands), func(operand string) bool { return strings.ContainsAny(operand, "=$") })
		for _, target := range targets {
			a.followMakeTarget(target)
		}
		if len(targets) == 0 {
			a.followMakeTarget("")
		}
	case "bash", "sh", "source", ".":
		script := cmp.Or(operands...)
		if slices.Contains(words, "-c") {
			a.followScript(script, script)
		} else {
			a.followFile(script)
		}
	default:
		a.followFile(words[0])
	}
}
