package ecosystem

import (
	"path"
	"slices"
	"strings"

	"github.com/afk/afk/bot/text"
)

func init() {
	Register(Ecosystem{
		Name:                 "ruby",
		Order:                60,
		DetectProjects:       (*Detector).detectRuby,
		Extensions:           []string{"rb"},
		TestPatterns:         []string{`_(test|spec)\.rb`, `(^|/)(test[_-]|test/spec_)[^/]*\.rb`},
		ConfigPatterns:       []string{`\.rspec(-local)?|\.simplecov|Rakefile|\.(rubocop|standard)(_todo)?\.yml`},
		ConfigDirs:           []string{`\.bundle`},
		RegistryHosts:        []string{"rubygems.org", "index.rubygems.org"},
		EnvVariables:         []string{"RBENV_VERSION", "BUNDLE_WITH", "BUNDLE_WITHOUT", "RAILS_ENV", "RACK_ENV"},
		ToolchainVariables:   []string{"RBENV_ROOT"},
		CertificateVariables: []string{"BUNDLE_SSL_CA_CERT"},
		ToolchainHomes:       map[string]string{"RBENV_ROOT": ".rbenv"},
		UserBinDirs:          []string{".gem/bin"},
		CredentialFiles:      []string{"etc/gemrc", ".gemrc", ".gem/credentials", ".bundle/config"},
		SetupSteps: map[string]SetupStep{
			"ruby": {
				Action:           "ruby/setup-ruby@34b365e1e32b15356c6b9ac5c747c8bcfc9ffd5b # v1.353.0",
				NeedsVersionFile: true, VersionInput: "ruby-version", OptionalVersionFiles: []string{".tool-versions"},
			},
		},
	})
}

var rakeTestTaskPattern = text.NewLazyRegexp(`TestTask\.(new|create)\b\s*(\(?\s*(:test\b|["']test["'])|do\b|[{#\n]|$)|\btask\s*\(?\s*(:test\b|test:|["']test["'])`)

func (d *Detector) detectRuby() {
	manifests := []string{"Gemfile", "gems.rb", "Rakefile", ".rspec"}
	for _, dir := range d.findOutermostProjectDirs(manifests...) {
		gemfile, runPrefix := d.FindFirstFile(dir, "Gemfile", "gems.rb"), ""
		if gemfile != "" {
			runPrefix = "bundle exec "
		}
		commands := d.buildRubyTestCommands(dir)
		if len(commands) == 0 { // such a Gemfile usually only pins tools, such as Jekyll or CocoaPods
			continue
		}
		d.logDetection("Ruby, from %s", d.FindFirstFile(dir, manifests...))
		d.addToolchain("ruby", d.FindFirstFile(".", ".ruby-version", ".tool-versions"))
		if gemfile != "" {
			d.addBundlerSetup(dir, gemfile)
		}
		d.addGitExcludes(dir, "coverage")
		for _, command := range commands {
			d.addTestCheck(dir, runPrefix+command)
		}
		if d.HasFile(dir, ".standard.yml") {
			d.addStaticCheck(dir, runPrefix+"standardrb --no-fix")
		} else if d.HasFile(dir, ".rubocop.yml") {
			d.addStaticCheck(dir, runPrefix+"rubocop")
		}
	}
}

// addBundlerSetup sets GEM_HOME rather than BUNDLE_PATH, which would hide the gems that are already installed.
func (d *Detector) addBundlerSetup(dir, gemfile string) {
	lock := map[string]string{"Gemfile": "Gemfile.lock", "gems.rb": "gems.locked"}[path.Base(gemfile)]
	if !d.HasFile(dir, lock) {
		d.addGitExcludes(dir, lock)
	}
	if !d.hasUserSetup {
		d.addEnv("GEM_HOME=$HOME/.gem")
	}
	d.addSetup(".", "command -v bundle >/dev/null || gem install --no-document bundler")
	d.addSetup(dir, "bundle install --local 2>/dev/null || bundle install")
}

func (d *Detector) buildRubyTestCommands(dir string) (commands []string) {
	hasTestsIn := func(subdir string) bool {
		return slices.ContainsFunc(d.listFilesUnder(path.Join(dir, subdir)), func(p string) bool {
			return strings.HasSuffix(p, ".rb") && IsTestFile(path.Join(subdir, p))
		})
	}
	// Minitest also has a spec syntax.
	usesRSpec := hasTestsIn("spec") && !strings.Contains(d.ReadText(dir, "spec/spec_helper.rb"), "minitest/autorun")
	if usesRSpec {
		commands = append(commands, "rspec")
	}
	switch {
	case !hasTestsIn("test") && (usesRSpec || !hasTestsIn("spec")):
	case d.HasFile(dir, "bin/rails") && d.HasFile(dir, "config/application.rb"):
		commands = append(commands, "ruby bin/rails test")
	case rakeTestTaskPattern().MatchString(d.ReadText(dir, "Rakefile")):
		commands = append(commands, "rake test")
	case usesRSpec:
		commands = append(commands, buildMinitestCommand("test"))
	default:
		commands = append(commands, buildMinitestCommand("{test,spec}"))
	}
	return commands
}

// buildMinitestCommand loads the test files under dirGlob; Minitest and test-unit run them at exit.
func buildMinitestCommand(dirGlob string) string {
	return `ruby -Ilib -Itest -Ispec -e 'Dir["./` + dirGlob + `/**/{test_*,spec_*,*_test,*_spec}.rb"].sort.each { require _1 }'`
}
