package sandbox

import (
	"encoding/base64"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestInstanceFilesPersistAndAreIsolated(t *testing.T) {
	s := openSandbox(t, Config{})
	a, b := newInstance(t, s, InstanceSpec{}), newInstance(t, s, InstanceSpec{})
	assertScriptOutput(t, a, Command{Internal: true}, "touch w ~/h /tmp/t "+a.StateDir()+"/k", "")
	const script = "find /afk/work /afk/home /afk/keep /tmp/t -type f 2>/dev/null"
	assertScriptOutput(t, a, Command{Internal: true}, script, "/afk/work/w /afk/home/h /afk/keep/k")
	assertScriptOutput(t, a, Command{}, script, "/afk/work/w /afk/home/h")
	assertScriptOutput(t, b, Command{Internal: true}, script, "")
}

func TestReadOnlyPathsAreHiddenFromInternalCommands(t *testing.T) {
	mountedDir := writeFiles(t, createPublicDir(t), map[string]string{"f": "shown "})
	extra := writeFiles(t, createPublicDir(t), map[string]string{"f": "extra"})
	s := openSandbox(t, Config{SharedPaths: []string{mountedDir}})
	script := "cat " + mountedDir + "/f " + extra + "/f 2>/dev/null; ls -d /afk/keep 2>/dev/null"
	for range 2 { // mounts must not depend on earlier instances
		inst := newInstance(t, s, InstanceSpec{ReadOnlyPaths: []string{extra}})
		assertScriptOutput(t, inst, Command{}, script, "shown extra")
		assertScriptOutput(t, inst, Command{Internal: true}, script, "shown /afk/keep")
	}
}

func TestAllowPathsMountsPathUnderVarTmp(t *testing.T) {
	t.Setenv("TMPDIR", "/var/tmp")
	dir := writeFiles(t, createPublicDir(t), map[string]string{"f": "shown"})
	assertScriptOutput(t, newInstanceWithConfig(t, Config{AllowPaths: []string{dir}}), Command{}, "touch /var/tmp/own && cat "+dir+"/f", "shown")
}

func forEachHomeCopyMode(t *testing.T, test func(*testing.T, *Sandbox)) {
	forEachSandboxMode(t, func(t *testing.T, cfg Config) { test(t, openSandbox(t, cfg)) })
	t.Run("copy", func(t *testing.T) {
		s := openSandbox(t, Config{})
		s.supportsOverlay = func() bool { return false }
		test(t, s)
	})
}

func TestHomeFromIsolatesWrites(t *testing.T) {
	forEachHomeCopyMode(t, func(t *testing.T, s *Sandbox) {
		setup := newInstance(t, s, InstanceSpec{})
		assertScriptOutput(t, setup, Command{}, "cd; mkdir mod; echo good >mod/tool; echo kept >other; chmod -R a-w mod", "")
		agent, early := newInstance(t, s, InstanceSpec{HomeFrom: setup}), newInstance(t, s, InstanceSpec{HomeFrom: setup})
		assertScriptOutput(t, agent, Command{}, "cd; chmod -R u+w mod; echo evil >mod/tool; rm other; ls /afk/from 2>/dev/null", "")
		assertScriptOutput(t, setup, Command{}, "cd; cat mod/tool; echo later >other", "good")
		late, agentCopy := newInstance(t, s, InstanceSpec{HomeFrom: setup}), newInstance(t, s, InstanceSpec{HomeFrom: agent})
		requireNoError(t, setup.Remove())
		requireNoError(t, agent.Remove())
		for b, expected := range map[*Instance]string{early: "good kept", late: "good later", agentCopy: "evil"} {
			assertScriptOutput(t, b, Command{}, "cd; cat mod/tool other 2>/dev/null", expected)
			requireNoError(t, b.Remove())
		}
		if remaining, _ := filepath.Glob(s.getHostPath("*[0-9]")); len(remaining) > 0 {
			t.Errorf("directories after Remove() = %v; expected none", remaining)
		}
	})
}

func TestRemoveDoesNotFollowSymlinks(t *testing.T) {
	forEachSandboxMode(t, func(t *testing.T, cfg Config) {
		outside := writeFiles(t, createPublicDir(t), map[string]string{"dir/file": "mine"})
		requireNoError(t, os.Chmod(outside+"/dir/file", 0o400))
		inst := newInstanceWithConfig(t, cfg)
		assertScriptOutput(t, inst, Command{}, "mkdir -p a/b; ln -s "+outside+"/dir "+outside+"/dir/file a/b; chmod 0 a/b a . ~", "")
		requireNoError(t, inst.Remove())
		if info, err := os.Stat(outside + "/dir/file"); err != nil || info.Mode() != 0o400 || pathExists(inst.getHostPath("")) {
			t.Errorf("after Remove(): symlink target = %v, %v, instance exists = %v; expected mode 0400, nil, false", info, err, pathExists(inst.getHostPath("")))
		}
	})
}

func TestPurgeSecretsRemovesEncodedValues(t *testing.T) {
	const secret = "p@ss w/rd+0123456789"
	basic := func(user string) string { return base64.StdEncoding.EncodeToString([]byte(user + ":" + secret + "\n")) }
	forEachHomeCopyMode(t, func(t *testing.T, s *Sandbox) {
		setup := newInstance(t, s, InstanceSpec{})
		env := []string{"S=" + secret, "U=" + url.QueryEscape(secret), "B=" + basic("a") + " " + basic("ab") + " " + basic("abc")}
		assertScriptOutput(t, setup, Command{Env: env}, `cd; mkdir mod locked "$U"; echo "token=$S" >.npmrc; echo "https://u:$U@h" >mod/url
			n=0; for b in $B; do echo $b >basic$((n+=1)); done; ln -s "/x/$S" link; touch "$U/inner"; echo "$S" >locked/f
			for n in 131060 131090 131100; do { head -c $n /dev/zero; echo "$S"; } >big$n; done
			echo true >mod/clean; ln -s mod/clean fine; chmod 0 locked/f locked; chmod a-w mod`, "")
		requireNoError(t, setup.PurgeSecrets(t.Context(), []string{secret + "\r", "true", ""}))
		assertScriptOutput(t, setup, Command{}, "cd; chmod 700 locked; find . -name mod ! -perm -200", "./mod")
		assertScriptOutput(t, newInstance(t, s, InstanceSpec{HomeFrom: setup}), Command{}, "cd; ls -A . locked mod", ".: fine locked mod locked: mod: clean")
	})
}

func TestListSecretEncodingsIncludesURLCredentials(t *testing.T) {
	const token = "k7Qz2XwR9pLm4TvB" // a path segment made of words is not treated as a token
	for _, url := range []string{"https://bot:" + token + "@mirror.test/go", "https://dl.cloudsmith.io/" + token + "/team/go"} {
		purger := secretPurger{Encodings: listSecretEncodings([]string{url})}
		if !purger.containsSecret([]byte("password "+token)) || purger.containsSecret([]byte("https://mirror.test/go")) || strings.Contains(purger.redactSecrets(token), token[:6]) {
			t.Errorf("listSecretEncodings() = %q; expected the credential but not the bare URL", purger.Encodings)
		}
	}
}
