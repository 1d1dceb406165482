package sandbox

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/afk/afk/bot/model"
	"github.com/afk/afk/bot/sandbox/proxy"
)

func TestNetworkBlocksUnlistedHosts(t *testing.T) {
	named, _ := startServer(t, handleHello)
	service, port := startServer(t, handleHello)
	other, _ := startServer(t, handleHello)
	inst := newInstanceWithConfig(t, Config{AllowHosts: []string{strings.ToUpper(named)}, AllowPorts: []int{port, port}})
	script := fmt.Sprintf("afk proxied %s; afk get %s; afk get %s; afk proxied %[3]s", named, service, other)
	for _, access := range []NetworkAccess{NetworkAllowlist, NetworkInternet} {
		result := assertScriptOutput(t, inst, Command{Network: access}, script, "hello hello unreachable 403 Forbidden")
		host := strings.TrimPrefix(other, "http://")
		if expected := []proxy.BlockedHost{{Host: host, Option: "allow-hosts: " + host}}; !slices.Equal(result.BlockedHosts, expected) {
			t.Errorf("BlockedHosts = %v; expected %v", result.BlockedHosts, expected)
		}
	}
	assertScriptOutput(t, inst, Command{}, script, "403 Forbidden unreachable unreachable 403 Forbidden")
}

func TestNetworkBlocksRegistriesForPrivateRepository(t *testing.T) {
	mirror, _ := startServer(t, handleHello)
	for _, c := range []struct {
		cfg      Config
		access   NetworkAccess
		expected string
	}{
		{Config{}, NetworkAllowlist, "403 Forbidden unreachable"},
		{Config{}, NetworkInternet, "hello hello"},
		{Config{PublicRepository: true}, NetworkAllowlist, "hello hello"},
		{Config{PublicRepository: true}, NetworkOffline, "403 Forbidden unreachable"},
		{Config{AllowHosts: []string{"Registries"}}, NetworkAllowlist, "hello hello"},
	} {
		c.cfg.Environ = []string{"GOPROXY=" + mirror + ",direct"}
		result := assertScriptOutput(t, newInstanceWithConfig(t, c.cfg), Command{Network: c.access}, "afk proxied "+mirror+"; afk get "+mirror, c.expected)
		if c.access == NetworkAllowlist && len(result.BlockedHosts) > 0 && result.BlockedHosts[0].Option != "allow-hosts: registries" {
			t.Errorf("BlockedHosts = %v; expected the option `allow-hosts: registries`", result.BlockedHosts)
		}
	}
}

func TestOmitProxyKeepsPortsAndMirrors(t *testing.T) {
	mirror, _ := startServer(t, handleHello)
	service, port := startServer(t, handleHello)
	b := newInstanceWithConfig(t, Config{
		PublicRepository: true, AllowPorts: []int{port}, PassEnv: []string{"ALL_PROXY", "npm_config_*"},
		Environ: []string{"GOPROXY=" + mirror, "ALL_PROXY=socks5://proxy.test", "npm_config_proxy=http://proxy.test"},
	})
	assertScriptOutput(t, b, Command{Network: NetworkAllowlist, OmitProxy: true},
		"env | grep -i proxy | grep -v -e ^GO -e ^PATH; afk get $GOPROXY; afk get "+service, "hello hello")
}

func TestUsedProxyCountsOnlyAllowedRequests(t *testing.T) {
	allowed, _ := startServer(t, handleHello)
	blocked, _ := startServer(t, handleHello)
	b := newInstanceWithConfig(t, Config{AllowHosts: []string{allowed}})
	for script, expected := range map[string]bool{"afk proxied " + allowed: true, "afk proxied " + blocked: false, "afk get " + allowed: false} {
		if _, result := runScript(t, b, Command{Network: NetworkAllowlist}, script); result.UsedProxy != expected {
			t.Errorf("UsedProxy after %q = %t; expected %t", script, result.UsedProxy, expected)
		}
	}
}

func TestModelKeyIsHiddenFromCommand(t *testing.T) {
	forEachSandboxMode(t, func(t *testing.T, cfg Config) {
		var requestCount atomic.Int32
		provider, _ := startServer(t, func(w http.ResponseWriter, r *http.Request) {
			requestCount.Add(1)
			fmt.Fprint(w, r.Header.Get("X-Api-Key") == dummySecret)
		})
		keyed := model.Model{Provider: model.Anthropic, URL: provider, Key: dummySecret, Meter: model.NewMeter(1), Transport: &http.Transport{}}
		handler, err := keyed.NewHandler()
		if err != nil {
			t.Fatal(err)
		}
		inst := newInstanceWithConfig(t, cfg)
		for range 2 {
			assertScriptOutput(t, inst, Command{Model: handler}, "env | grep planted; afk post "+inst.ModelURL()+"/v1/messages", "true")
		}
		if cfg.Disabled {
			assertScriptOutput(t, inst, Command{Model: handler}, "afk post http://"+inst.modelListener.listener.Addr().String()+"/v1/messages", "404 Not Found")
		} else {
			assertScriptOutput(t, inst, Command{}, "afk post "+inst.ModelURL()+"/v1/messages", "unreachable")
		}
		if requestCount.Load() != 2 {
			t.Errorf("provider request count = %d; expected 2", requestCount.Load())
		}
	})
}
