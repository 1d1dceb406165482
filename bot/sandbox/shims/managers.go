package shims

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

func configureAsdf(d *detector, _ string) {
	d.copyToolVersions("ASDF_")
	d.copyLines(d.resolvePath("ASDF_CONFIG_FILE", ".asdfrc"), ".asdfrc", func(line string) bool { return strings.HasPrefix(line, "legacy_version_file") })
}

// copyToolVersions passes the default versions in ~/.tool-versions, and those in <prefix><TOOL>_VERSION variables.
func (d *detector) copyToolVersions(prefix string) {
	d.passVariables(func(name string) bool { return strings.HasPrefix(name, prefix) && strings.HasSuffix(name, "_VERSION") })
	d.copyLines(d.resolvePath("", ".tool-versions"), ".tool-versions", func(line string) bool { return !strings.Contains(line, "://") })
}

func configureMise(d *detector, _ string) {
	d.copyToolVersions("MISE_")
	// Trust lets mise run code from the checkout, as every command in the sandbox already does.
	// The installs are read-only, so a missing version should be reported without a download.
	maps.Copy(d.config.Env, map[string]string{"MISE_TRUSTED_CONFIG_PATHS": WorkDirPlaceholder, "MISE_OFFLINE": "1", "MISE_AUTO_INSTALL": "0", "MISE_NOT_FOUND_AUTO_INSTALL": "0"})
	configDir := d.resolvePath("MISE_CONFIG_DIR", ".config/mise")
	globalPath := cmp.Or(d.env["MISE_GLOBAL_CONFIG_FILE"], filepath.Join(configDir, "config.toml"))
	// Container images often use one directory for both settings and installs.
	tomlPaths, _ := filepath.Glob(filepath.Join(configDir, "*.toml"))
	d.config.MaskedPaths = append(append(d.config.MaskedPaths, tomlPaths...), globalPath, filepath.Join(configDir, "conf.d"), filepath.Join(configDir, "age.txt"))

	var merged miseConfig
	fragments, _ := filepath.Glob(filepath.Join(configDir, "conf.d", "*.toml"))
	for _, path := range append(append([]string{"/etc/mise/config.toml"}, fragments...), globalPath) {
		content, _ := os.ReadFile(path)      // each file is optional
		_ = toml.Unmarshal(content, &merged) // mise reports invalid files
	}
	for name, request := range merged.Tools {
		merged.Tools[name] = listMiseVersions(request)
		if strings.Contains(name, "://") {
			delete(merged.Tools, name)
		}
	}
	if content, err := toml.Marshal(merged); err == nil {
		d.config.HomeFiles[".config/mise/config.toml"] = string(content)
	}
}

// miseConfig is the part of mise's global configuration that selects versions. The rest, such as [env], may hold credentials.
type miseConfig struct {
	Tools    map[string]any `toml:"tools,omitempty"`
	Settings struct {
		IdiomaticVersionFileTools []string `toml:"idiomatic_version_file_enable_tools,omitempty"`
	} `toml:"settings,omitempty"`
}

// listMiseVersions returns the versions of a [tools] entry without its options, which may include a URL with a token.
func listMiseVersions(request any) (versions []string) {
	switch request := request.(type) {
	case string:
		return []string{request}
	case map[string]any:
		return listMiseVersions(request["version"])
	case []any:
		for _, item := range request {
			versions = append(versions, listMiseVersions(item)...)
		}
	}
	return versions
}

func configureVolta(d *detector, root string) {
	// Hooks hold the URLs of private mirrors, and the logs repeat them.
	d.config.MaskedPaths = append(d.config.MaskedPaths, filepath.Join(root, "hooks.json"), filepath.Join(root, "log"))
}

// addCorepackCache links the package managers that Corepack has downloaded into the sandbox's
// own cache, which stays writable so that setup can download other versions.
func (d *detector) addCorepackCache() {
	const cacheDir = ".cache/node/corepack"
	root := d.resolvePath("COREPACK_HOME", cacheDir)
	for _, dir := range listDirs(root, "v1/*/*") {
		d.config.ToolchainDirs = append(d.config.ToolchainDirs, dir)
		d.config.HomeSymlinks[cacheDir+strings.TrimPrefix(dir, root)] = dir
	}
	d.copyLines(filepath.Join(root, "lastKnownGood.json"), cacheDir+"/lastKnownGood.json", func(string) bool { return true })
}
