package sandbox

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/afk/afk/bot/sandbox/proxy"
)

func TestFindMirrorsStripsCredentials(t *testing.T) {
	user := "https://bot:" + dummySecret + "@"
	home := writeFiles(t, createPublicDir(t), map[string]string{
		"bin/go": "#!/bin/sh\necho '{\"GOPROXY\":\"" + user + "go.test|https://go2.test,direct\"}'",
		".npmrc": "\ufeff; note\r\nregistry = " + user + "npm.test/\r\n@a:registry=https://old.test\r\n@b:registry=https://u:x/" + dummySecret + "@bad.test\r\n" +
			"@c:registry=\"https://${NPM_HOST}/\"\r\n//npm.test/:_authToken=" + dummySecret + "\r\n",
		".config/pip/pip.conf": "\ufeff[global]\r\n# note\r\nindex_url = " + user + "pip.test/simple\r\nextra-index-url:\r\n  https://pip2.test\r\nproxy = " + user + "p.test\r\n",
		".cargo/config.toml":   "[source.empty]\n[source.crates-io]\nreplace-with='m'\n[registries.m]\nindex='sparse+https://cargo.test/'\ntoken='" + dummySecret + "'",
		".m2/settings.xml": "<settings><servers><server><password>" + dummySecret + "</password></server></servers>" +
			"<mirrors><mirror><id>m</id><mirrorOf>*</mirrorOf><url>https://maven.test:8443/all</url></mirror></mirrors></settings>",
	})
	forEachSandboxMode(t, func(t *testing.T, cfg Config) {
		cfg.Environ = []string{"HOME=" + home, "PATH=" + home + "/bin:" + createToolsDir(t), "NPM_CONFIG_@A:REGISTRY=https://scope.test", "NPM_HOST=quoted.test"}
		inst := newInstanceWithConfig(t, cfg)
		inside, _ := runScript(t, inst, Command{Network: NetworkAllowlist}, "env; grep -r . ~")
		allowed := fmt.Sprint(inst.sandbox.getMirrors().hosts)
		for host := range strings.FieldsSeq("go.test go2.test npm.test scope.test quoted.test pip.test pip2.test cargo.test maven.test:8443") {
			if !strings.Contains(inside, "https://"+host) || !strings.Contains(allowed, host) {
				t.Errorf("expected %s in both the allowed hosts %s and the sandbox configuration:\n%s", host, allowed, inside)
			}
		}
		if strings.Contains(inside, dummySecret) {
			t.Errorf("the sandbox configuration contains a credential:\n%s", inside)
		}
	})
}

func TestRegisterURLsStripsCredentials(t *testing.T) {
	const guid = "0f8fad5b-d9cb-469f-a165-70867728950e"
	changed := map[string]string{
		"https://bot:a@b@m.test/npm":                                    "https://m.test/npm",
		"https://u:p@pkgs.dev.azure.com/o/_packaging/feed@Local/npm/":   "https://pkgs.dev.azure.com/o/_packaging/feed@Local/npm/",
		"https://m.test/simple?token=abc https://n.test/#abc":           "ALIAS/000000 https://n.test/",
		"https://m.test/aBcD3fGh1jKlMn0p/go/,https://m.test/abc|direct": "ALIAS/000000/,ALIAS/000001|direct",
		"sparse+https://m.test/correct-horse/cargo/":                    "sparse+ALIAS/000000/",
		"name=HTTPS://m.test/t/" + guid:                                 "name=ALIAS/000000",
		"https://m.test/artifactory/api/npm/aBcD3fGh1jKlMn0p/":          "ALIAS/000000/",
		"https://m.test/repository/releases/hunter/simple":              "ALIAS/000000",
	}
	for _, malformed := range []string{
		"https://bot:a@b/c@m.test/npm", "https://bot:a@b.test/@nexus", "https://bot:123/abc@m.test/npm", "https://to/ken@m.test/", "https://token/@nexus",
		"https://bot:a@b/c@m.test/o/_packaging/feed@Local/npm/", "https://m.test?token=ab@cd", "ssh://bot:a@b/c@m.test/index", "https://m.test/%zz/simple",
	} {
		changed[malformed] = unresolvableURL
	}
	for _, ordinary := range []string{
		"https://acme.jfrog.io/artifactory/api/npm/npm-virtual-2024/",
		"http://nexus:8081/repository/MyCompanyMaven2Releases/",
		"https://pkgs.dev.azure.com/o/" + guid + "/_packaging/feed@Release/pypi/simple/",
		"https://gitlab.test/api/v4/projects/12345678/packages/pypi/simple",
		"https://npm.pkg.github.com/@acme", "https://devpi.test/root/pypi/+simple/",
		"https://a.test|https://b.test/go,direct", "sum.golang.org https://sum.test/sumdb", "*.corp.test,github.com/acme/?",
	} {
		changed[ordinary] = ordinary
	}
	for setting, expected := range changed {
		m, _ := new(Sandbox).newMirrorConfig()
		got := m.registerURLs(setting)
		if m.aliases != nil {
			got = strings.ReplaceAll(got, m.aliases.GetBaseURL(), "ALIAS/")
		}
		if got != expected || m.hasMalformedURL != (expected == unresolvableURL) {
			t.Errorf("registerURLs(%q) = %q; expected %q (hasMalformedURL = %v)", setting, got, expected, m.hasMalformedURL)
		}
	}
}

func TestMirrorWithTokenWorksThroughAlias(t *testing.T) {
	forEachSandboxMode(t, func(t *testing.T, cfg Config) {
		mirror, _ := startServer(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/"+dummySecret+"/npm/package" {
				handleHello(w, r)
			}
		})
		var registered []string
		home := writeFiles(t, createPublicDir(t), map[string]string{".npmrc": "registry=" + mirror + "/${NPM_TOKEN}/npm/"})
		cfg.PublicRepository, cfg.PassEnv, cfg.AddSecrets = true, []string{"UV_INDEX_URL"}, func(values ...string) { registered = values }
		cfg.Environ = []string{
			"HOME=" + home, "NPM_TOKEN=" + dummySecret, "PIP_INDEX_URL=https://pip.test/acme/simple", "UV_INDEX_URL=https://uv.test/passed/simple",
			"GOFLAGS=-ldflags=-X=main.url=https://bot:a@b/c@m.test/x -v",
		}
		b, online := newInstanceWithConfig(t, cfg), Command{Network: NetworkAllowlist}
		assertScriptOutput(t, b, online, `. ~/.npmrc; /usr/bin/curl -fsS ${registry}package; echo " $UV_INDEX_URL $GOFLAGS"; { env; grep -r . ~; } | grep -e pip.test -e `+dummySecret,
			"hello https://uv.test/passed/simple -ldflags=-X=main.url=https://m.test/x -v")
		if !slices.Contains(registered, dummySecret) || slices.Contains(registered, "simple") {
			t.Errorf("registered secrets = %q; expected only the token", registered)
		}

		requireNoError(t, b.sandbox.GetMirrorAliases().Reveal(func(location string) (bool, error) { return location == "pip.test/acme/simple", nil }))
		assertScriptOutput(t, b, online, "echo $PIP_INDEX_URL", "https://pip.test/acme/simple")
	})
}

func TestQueryNPMRegistryFindsDefaultRegistry(t *testing.T) {
	home := writeFiles(t, createPublicDir(t), map[string]string{"bin/npm": "#!/bin/sh\necho https://npm-default.test/"})
	inst := newInstanceWithConfig(t, Config{Environ: []string{"HOME=" + home, "PATH=" + home + "/bin:" + createToolsDir(t)}})
	server := proxy.NewServer(inst.sandbox.policy, inst.sandbox.upstream) // the repository is private, so no connection is made
	for _, host := range []string{"npm-default.test", "other.test"} {
		server.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "http://"+host+"/", nil))
	}
	if got := fmt.Sprint(server.BlockedHosts()); got != "[{npm-default.test allow-hosts: registries} {other.test allow-hosts: other.test}]" {
		t.Errorf("blocked hosts = %s; expected npm-default.test as a registry and other.test by name", got)
	}
}

func FuzzRegisterURLsOmitsPassword(f *testing.F) {
	for _, password := range []string{"", "a@b", "%zz", "a,b", "a|b", "a/b", "a b", "a#b", "@a ", "@a/b", "@a.test/", "@a.test/b,c", "@a/b?c", "@a.test/@b/"} {
		f.Add(password)
	}
	f.Fuzz(func(t *testing.T, password string) {
		if strings.Contains(password, "://") || strings.Contains(password, "/_packaging/") {
			return // these can form a valid list of two URLs, or an Azure feed view
		}
		m, _ := new(Sandbox).newMirrorConfig()
		if setting := m.registerURLs("https://bot:" + dummySecret + password + dummySecret + "@mirror.test/npm"); strings.Contains(setting+fmt.Sprint(m.hosts), dummySecret) {
			t.Errorf("password %q: registerURLs() = %q, hosts = %v; expected no password", password, setting, m.hosts)
		}
	})
}
