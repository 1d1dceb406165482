package ecosystem

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/afk/afk/bot/text"
)

func init() {
	Register(Ecosystem{
		Name:           "node",
		Order:          20,
		DetectProjects: (*Detector).detectNode,
		Extensions:     []string{"js", "jsx", "cjs", "mjs", "ts", "tsx", "cts", "mts"},
		TestPatterns:   []string{`_test\.[jt]s`, `[.-](test|spec|test-d)\.[cm]?[jt]sx?`, `(^|/)(test[_-][^/]*\.[cm]?js|tests?\.[cm]?[jt]s)`},
		ConfigPatterns: []string{
			`(jest|vitest|vite|ava|karma|playwright|cypress|babel|eslint|prettier|lint-staged|commitlint|stylelint)\.(config|conf|workspace|projects)\..*`,
			`\.(mocharc|nycrc|c8rc|taprc|babelrc|swcrc|eslintrc|prettierrc|lintstagedrc|commitlintrc|huskyrc|stylelintrc|pnpmfile)(\..*)?`,
			`\.(eslintignore|prettierignore|npmrc|yarnrc|yarnrc\.yml)|[tj]sconfig.*\.json|(turbo|nx|lerna|biome|jasmine)\.jsonc?|mocha\.opts|bunfig\.toml`,
		},
		ConfigDirs:           []string{`\.yarn/(plugins|releases)`, `node_modules/\.bin`},
		ProjectManifests:     []string{"package.json"},
		ManifestMergers:      map[string]Merger{"package.json": mergePackageJSON, "pnpm-workspace.yaml": newKeyMerger(pnpmCheckKeys, yaml.Marshal)},
		Tamper:               TamperRules{CanDisableTests: canDisableScriptTests},
		RegistryHosts:        []string{"registry.yarnpkg.com", "repo.yarnpkg.com", "jsr.io", "npm.jsr.io"},
		HostedRegistries:     [][]string{{"npm.pkg.github.com", "pkg-npm.githubusercontent.com"}, {"registry.npmmirror.com", "cdn.npmmirror.com"}},
		EnvVariables:         []string{"NODE_ENV", "COREPACK_ENABLE_*", "COREPACK_INTEGRITY_KEYS"},
		ToolchainVariables:   []string{"PLAYWRIGHT_BROWSERS_PATH"},
		CertificateVariables: []string{"NODE_EXTRA_CA_CERTS"},
		MirrorVariables:      []string{"COREPACK_NPM_REGISTRY", "YARN_REGISTRY", "YARN_NPM_REGISTRY_SERVER"},
		ProxyEnv:             []string{"NODE_USE_ENV_PROXY=1", "YARN_HTTP_PROXY=http://127.0.0.1:{port}", "YARN_HTTPS_PROXY=http://127.0.0.1:{port}"},
		CredentialFiles:      []string{".npmrc", "npmrc", "etc/npmrc", "lib/node_modules/npm/npmrc", "node_modules/npm/npmrc", ".yarnrc", ".yarnrc.yml", "etc/yarnrc", ".bunfig.toml"},
		ConfigureMirrors:     configureNodeMirrors,
		LockFiles: map[string]LockFile{
			"package-lock.json": npmLockFile, "npm-shrinkwrap.json": npmLockFile, "bun.lock": {`"{url}[^"]*"`, `""`},
			"yarn.lock": {}, "pnpm-lock.yaml": {}, "deno.lock": {},
		},
		QueryRegistry: queryNPMRegistry,
		SetupSteps: map[string]SetupStep{
			"node": {
				Action:           "actions/setup-node@8fccf151e3ba8038c300f83b40c8fd1e94f9c5ce # v7.2.0",
				NeedsVersionFile: true, Inputs: []string{"package-manager-cache: false"},
			},
		},
	})
}

// Without "resolved", npm downloads the locked version from the configured registry.
var npmLockFile = LockFile{OptionalURLPattern: `,\s*"resolved":\s*"{url}[^"]*"`}

const packageJSONCheckKeys = "jest mocha ava tap c8 nyc babel config wireit nx husky simple-git-hooks lint-staged commitlint eslintConfig prettier"

const pnpmCheckKeys = "scriptShell shellEmulator nodeOptions enablePrePostScripts pnpmfile"

// These scripts run during setup, and can modify any file before the checks start.
const installScriptNames = "preinstall install postinstall prepublish preprepare prepare postprepare pnpm:devPreinstall"

// mergePackageJSON copies raw values, because key order matters in "exports" and in script patterns.
func mergePackageJSON(in MergeInput) ([]byte, bool) {
	old, errOld := ParseDocument("package.json", in.Before)
	changed, errNew := ParseDocument("package.json", in.After)
	var oldRaw, merged map[string]json.RawMessage
	_ = json.Unmarshal([]byte(in.Before), &oldRaw) // in.Before is empty for an added file
	if errOld != nil || errNew != nil || json.Unmarshal([]byte(in.After), &merged) != nil || merged == nil {
		return nil, errOld == nil
	}
	differing := slices.DeleteFunc(strings.Fields(packageJSONCheckKeys), func(key string) bool { return reflect.DeepEqual(old[key], changed[key]) })
	if haveCheckScriptsChanged(in, old.GetTable("scripts"), changed.GetTable("scripts")) {
		differing = append(differing, "scripts")
	}
	for _, key := range differing {
		if merged[key] = oldRaw[key]; merged[key] == nil {
			delete(merged, key)
		}
	}
	var content strings.Builder
	encoder := json.NewEncoder(&content)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if encoder.Encode(merged) != nil {
		return nil, true
	}
	return []byte(content.String()), len(differing) > 0
}

func haveCheckScriptsChanged(in MergeInput, old, changed ConfigDocument) bool {
	for _, scripts := range []ConfigDocument{old, changed} {
		for name := range scripts {
			if !reflect.DeepEqual(old[name], changed[name]) && (text.ContainsWord(name, installScriptNames) || in.MayRunScript(name)) {
				return true
			}
		}
	}
	return false
}

func configureNodeMirrors(m *MirrorConfig) error {
	if m.ProxyPort != 0 { // pnpm cannot hard-link from HOME into the checkout, and would otherwise move its store there
		store := m.SandboxHome + "/.local/share/pnpm/store"
		m.Files[".config/pnpm/rc"], m.Files[".config/pnpm/config.yaml"] = "store-dir="+store+"\n", "storeDir: "+store+"\n"
	}
	config := loadNPMSettings(m)
	for _, key := range slices.Sorted(maps.Keys(config)) {
		url := config[key]
		scoped := strings.HasPrefix(key, "@") && strings.HasSuffix(key, ":registry")
		if scoped || key == "registry" {
			url = m.RegisterURLs(url)
			m.Files[".npmrc"] += key + "=" + url + "\n"
			if !scoped {
				m.Files[".yarnrc.yml"] = fmt.Sprintf("npmRegistryServer: %q\n", url)
				if strings.HasPrefix(url, "http://127.0.0.1:") { // Yarn rejects plain HTTP, and ignores NO_PROXY
					m.Files[".yarnrc.yml"] += "unsafeHttpWhitelist: [\"127.0.0.1\"]\nnetworkSettings: {\"127.0.0.1\": {httpProxy: \"\"}}\n"
				}
			}
		}
	}
	if path := m.ExposeCAFile(config["cafile"], "${HOME}", ".config/afk/npm.pem"); path != "" {
		m.Files[".npmrc"] += "cafile=" + path + "\n"
	}
	return nil
}

// queryNPMRegistry returns npm's effective registry, even if no setting names one.
func queryNPMRegistry(m *MirrorConfig) string {
	env := []string{"NPM_CONFIG_*", "npm_config_*", "npm_config_update_notifier=false", "npm_config_logs_max=0", "npm_config_cache=" + m.TempDir + "/npm"}
	output, _ := m.RunProgram(env, "npm", "config", "get", "registry") // on failure the host stays blocked, and the report names the option that allows it
	return string(output)
}

var npmVariablePattern = text.NewLazyRegexp(`\$\{\w+\??\}`)

func loadNPMSettings(m *MirrorConfig) map[string]string {
	variables := map[string]string{}
	for name, value := range m.JobEnv {
		if key, ok := strings.CutPrefix(strings.ToLower(name), "npm_config_"); ok && value != "" {
			variables[key] = value
		}
	}
	prefix := cmp.Or(variables["prefix"], path.Dir(path.Dir(m.FindProgram("node"))))
	settings := m.readINI("=", "/etc/npmrc", cmp.Or(variables["globalconfig"], prefix+"/etc/npmrc"), cmp.Or(variables["userconfig"], m.JobEnv["HOME"]+"/.npmrc"))
	for key, value := range settings {
		settings[key] = m.ExpandPassedEnv(value)
		if strings.HasSuffix(key, "registry") && strings.Contains(value, "://") { // RegisterURLs withholds a token
			settings[key] = npmVariablePattern().ReplaceAllStringFunc(value, func(reference string) string { return m.JobEnv[strings.Trim(reference, "${?}")] })
		}
	}
	maps.Copy(settings, variables)
	return settings
}
