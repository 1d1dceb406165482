package sandbox

import (
	"maps"
	"strings"
	"testing"
)

// Each stand-in manager finds its files the way that the real one does.
func TestVersionManagerShims(t *testing.T) {
	home, outside := createPublicDir(t), createPublicDir(t)
	writeFiles(t, outside, map[string]string{"jdk/release": "jenv ", "jdk/.netrc": dummySecret, "notes": dummySecret})
	files := map[string]string{
		".ssh/id": dummySecret, ".local/share/keyrings/login": dummySecret, ".cache/other": dummySecret,

		".local/bin/mise": `#!/bin/sh
			test "$MISE_TRUSTED_CONFIG_PATHS" = "$PWD" && cat $MISE_DATA_DIR/installs/node/$(grep ^node ~/.config/mise/config.toml | tr -dc 0-9)/name`,
		"data/mise/shims/node": "-> " + home + "/.local/bin/mise", "data/mise/installs/node/26/name": "mise ", "data/mise/installs/node/26/etc/npmrc": dummySecret,
		"data/mise/config.toml": "[env]\nTOKEN = '" + dummySecret + "'\n[tools]\nnode = { version = '26', url = '" + dummySecret + "' }\n", "data/mise/age.txt": dummySecret,

		".asdf/shims/ruby": "#!/bin/sh\nread _ version <~/.tool-versions; cat $ASDF_DATA_DIR/installs/ruby/$version/name", ".asdf/installs/ruby/4/name": "asdf ",
		".tool-versions": "ruby 4 # " + dummySecret + "\r\n", ".asdfrc": "pre_asdf_install = " + dummySecret, ".asdf/plugins/ruby/.git/config": dummySecret,

		".jenv/shims/java": "#!/bin/sh\ncat $JENV_ROOT/versions/25/release", ".jenv/versions/25": "-> " + outside + "/jdk",

		".volta/bin/yarn": "-> volta-shim", ".volta/bin/volta-shim": "#!/bin/sh\ncat $VOLTA_HOME/tools/image/yarn/1/name",
		".volta/tools/image/yarn/1/name": "volta ", ".volta/hooks.json": dummySecret,

		".local/state/fnm_multishells/1": "-> " + home + "/.local/share/fnm/v26", ".local/share/fnm/v26/include/name": "fnm ",
		".local/share/fnm/v26/bin/npx": "#!/bin/sh\ncat " + home + "/.local/share/fnm/v26/include/name",

		".sdkman/candidates/groovy/current": "-> 5", ".sdkman/candidates/groovy/5/conf/name": "sdkman ", ".sdkman/candidates/maven/4/conf/settings.xml": dummySecret,
		".sdkman/candidates/groovy/5/bin/groovy": "#!/bin/sh\ncat ${0%/*}/../conf/name",

		".local/bin/pnpm": "#!/bin/sh\ncd ~/.cache/node/corepack/v1/pnpm && mkdir 11 && cat 10/name", ".cache/node/corepack/v1/pnpm/10/name": "corepack ",
	}
	environ := []string{"HOME=" + home, "XDG_DATA_HOME=" + home + "/data", "MISE_CONFIG_DIR=" + home + "/data/mise", "MISE_GITHUB_TOKEN=" + dummySecret}
	dirs := strings.Fields(".local/bin data/mise/shims .asdf/shims .jenv/shims .volta/bin .local/state/fnm_multishells/1/bin .sdkman/candidates/groovy/current/bin")
	for _, name := range []string{"pyenv", "rbenv", "nodenv", "goenv"} {
		prefix := strings.ToUpper(name)
		maps.Copy(files, map[string]string{
			"." + name + "/shims/" + name + "-tool": "#!/bin/sh\ncat $" + prefix + "_ROOT/versions/$" + prefix + "_VERSION/name", "." + name + "/versions/2/name": name + " ",
		})
		environ, dirs = append(environ, prefix+"_VERSION=2"), append(dirs, "."+name+"/shims")
	}
	writeFiles(t, home, files)
	environ = append(environ, "PATH="+createToolsDir(t)+":"+home+"/"+strings.Join(dirs, ":"+home+"/"))

	forEachSandboxMode(t, func(t *testing.T, cfg Config) {
		cfg.Environ = environ
		b := newInstanceWithConfig(t, cfg)
		assertScriptOutput(t, b, Command{}, "node; ruby; java; yarn; npx; groovy; pnpm; pyenv-tool; rbenv-tool; nodenv-tool; goenv-tool; env | grep planted; grep -Rls planted ~",
			"mise asdf jenv volta fnm sdkman corepack pyenv rbenv nodenv goenv")
		if !cfg.Disabled {
			assertScriptOutput(t, b, Command{}, "grep -Rls planted "+home+" "+outside+"; touch $MISE_DATA_DIR/installs/x 2>/dev/null && echo writable", "")
		}
	})
}
