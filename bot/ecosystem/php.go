package ecosystem

import (
	"cmp"
	"strings"
)

func init() {
	Register(Ecosystem{
		Name:                 "php",
		Order:                70,
		DetectProjects:       (*Detector).detectPHP,
		Extensions:           []string{"php"},
		TestPatterns:         []string{`(^|/)tests?/.*\.phpt`},
		ConfigPatterns:       []string{`\.?(phpunit|phpcs|psalm|phpstan)(-baseline)?(\.dist)?\.(xml|neon)(\.dist)?`, `\.php-cs-fixer(\.dist)?\.php`},
		RegistryHosts:        []string{"repo.packagist.org", "packagist.org"},
		EnvVariables:         []string{"COMPOSER_ROOT_VERSION", "XDEBUG_MODE"},
		CertificateVariables: []string{"COMPOSER_CAFILE"},
		SystemPaths:          []string{"/etc/php"},
		CredentialFiles:      []string{"auth.json"},
		SetupSteps: map[string]SetupStep{
			"php": {
				Action:           "shivammathur/setup-php@c91f2a269170e088f7ac26baf75b2ed61772ce8a # 2.41.0",
				NeedsVersionFile: true,
			},
		},
	})
}

func (d *Detector) detectPHP() {
	phpunitConfigs := []string{"phpunit.xml", "phpunit.dist.xml", "phpunit.xml.dist"}
	manifests := append([]string{"composer.json"}, phpunitConfigs...)
	for _, dir := range d.findOutermostProjectDirs(manifests...) {
		manifest := d.readDocument(dir, "composer.json")
		// The project's own version of a tool takes precedence over the system's.
		runPrefix := `PATH="$PWD"/` + quoteShellWord(cmp.Or(manifest.GetString("config.bin-dir"), getComposerVendorDir(manifest)+"/bin")) + `:$PATH `
		var test string
		switch script := getComposerScript(manifest, "test"); {
		case manifest.GetTable("require-dev")["pestphp/pest"] != nil:
			test = runPrefix + "pest"
		case d.FindFirstFile(dir, phpunitConfigs...) != "":
			test = runPrefix + "phpunit"
		case !isNoOpScript(script) && findSideEffect(script, nil) < effectWatch:
			test = "composer run-script --timeout=0 test"
		case manifest.GetTable("require-dev")["phpunit/phpunit"] != nil && d.hasTestFiles(dir, ".php"):
			test = runPrefix + "phpunit tests"
		default: // JavaScript libraries also publish a composer.json
			continue
		}
		d.logDetection("PHP, from %s", d.FindFirstFile(dir, manifests...))
		d.addToolchain("php", d.findNearestFile(dir, ".php-version"))
		d.addGitExcludes(dir, ".phpunit.result.cache", ".phpunit.cache")
		if d.HasFile(dir, "composer.json") {
			d.addComposerSetup(dir, manifest)
		}
		d.addTestCheck(dir, test)
		d.addPHPLinters(dir, runPrefix)
	}
}

func (d *Detector) addComposerSetup(dir string, manifest ConfigDocument) {
	const install = "composer install --no-interaction --no-progress"
	d.addToolchain("composer", "")
	d.addGitExcludes(dir, getComposerVendorDir(manifest))
	if !d.HasFile(dir, "composer.lock") {
		d.addGitExcludes(dir, "composer.lock")
	}
	d.addSetup(dir, "COMPOSER_DISABLE_NETWORK=1 "+install+" 2>/dev/null || "+install)
}

func (d *Detector) addPHPLinters(dir, runPrefix string) {
	for _, linter := range []struct{ command, configs string }{
		{"phpstan analyse --no-progress", "phpstan.neon phpstan.neon.dist phpstan.dist.neon"},
		{"psalm --no-progress", "psalm.xml psalm.xml.dist"},
		{"phpcs", "phpcs.xml phpcs.xml.dist .phpcs.xml .phpcs.xml.dist"},
		{"php-cs-fixer fix --dry-run --diff --using-cache=no", ".php-cs-fixer.php .php-cs-fixer.dist.php"},
	} {
		if d.FindFirstFile(dir, strings.Fields(linter.configs)...) != "" {
			d.addStaticCheck(dir, runPrefix+linter.command)
		}
	}
}

func getComposerVendorDir(manifest ConfigDocument) string {
	return cmp.Or(manifest.GetString("config.vendor-dir"), "vendor")
}

// getComposerScript returns a script, which is either one command or a list of them.
func getComposerScript(manifest ConfigDocument, name string) string {
	return manifest.GetString("scripts."+name) + strings.Join(manifest.getStringList("scripts."+name), "\n")
}
