package sandbox

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/afk/afk/bot/ecosystem"
	"github.com/afk/afk/bot/sandbox/proxy"
)

func TestRegisteredEcosystemReachesSandboxAndProxy(t *testing.T) {
	t.Cleanup(ecosystem.Register(ecosystem.Ecosystem{
		Name: "zig", RegistryHosts: []string{"zig.test"}, EnvVariables: []string{"ZIG_MODE"}, ProxyEnv: []string{"ZIG_PROXY={port}"},
		ToolchainVariables: []string{"ZIG_HOME"}, CredentialFiles: []string{"zig.token"},
		ConfigureMirrors: func(m *ecosystem.MirrorConfig) error {
			m.Files[".zigrc"] = m.RegisterURLs(m.JobEnv["ZIG_MIRROR"]) + "\n" + m.SandboxHome
			return nil
		},
	}))
	toolchain := writeFiles(t, createPublicDir(t), map[string]string{"version": "1\n", "zig.token": dummySecret})
	inst := newInstanceWithConfig(t, Config{Environ: []string{"ZIG_MODE=fast", "ZIG_HOME=" + toolchain, "ZIG_MIRROR=https://bot:" + dummySecret + "@mirror.test/"}})
	assertScriptOutput(t, inst, Command{Network: NetworkAllowlist}, "echo $ZIG_MODE $ZIG_PROXY; cat $ZIG_HOME/version $ZIG_HOME/zig.token ~/.zigrc",
		fmt.Sprintf("fast %d 1 https://mirror.test/ %s", proxyPort, inst.HomeDir()))

	server := proxy.NewServer(inst.sandbox.policy, inst.sandbox.upstream) // the repository is private, so no connection is made
	server.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "http://zig.test/", nil))
	if got := fmt.Sprint(server.BlockedHosts()); got != "[{zig.test allow-hosts: registries}]" {
		t.Errorf("blocked hosts = %s; expected zig.test as a registry", got)
	}
}
