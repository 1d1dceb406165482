package proxy

import (
	"net/netip"
	"strings"
	"testing"
)

func mustParseHosts(t testing.TB, inputs ...string) (list []Host) {
	t.Helper()
	for _, text := range inputs {
		host, err := ParseHost(text)
		if err != nil {
			t.Fatal(err)
		}
		list = append(list, host)
	}
	return list
}

func TestParseHostNormalizesInput(t *testing.T) {
	for input, expected := range map[string]string{
		"\ufeff Example.COM. \r":                "example.com",
		"https://user:pw@Example.com/simple/?a": "example.com",
		"example.com/path":                      "example.com",
		"example.com:443":                       "example.com",
		"http://example.com:8081/":              "example.com:8081",
		`"*.Example.com"`:                       "*.example.com",
		"https://*.example.com":                 "*.example.com",
		".example.com":                          "*.example.com",
		"bücher.example":                        "xn--bcher-kva.example",
		"my_service":                            "my_service",
		"::1":                                   "::1",
		"[::FFFF:10.0.0.1]:81":                  "10.0.0.1:81",
	} {
		if got, err := ParseHost(input); err != nil || got.String() != expected {
			t.Errorf("ParseHost(%q) = %v, %v; expected %s", input, got, err, expected)
		}
	}
	for _, input := range []string{
		"", "*", "*.", "a b", "a..b", "a.*.com", "*example.com", "a:0", "a:70000", "a:b", "0x7f.1", "2130706433", "fe80::1%eth0",
		strings.Repeat("a.", 200), "https://u:hunter2@bad host",
	} {
		if got, err := ParseHost(input); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("ParseHost(%q) = %v, %v; expected an error without the password", input, got, err)
		}
	}
}

func FuzzParseHost(f *testing.F) {
	for _, seed := range []string{"https://A.b:81/c", "*.a.b", "[::1]:80", "bücher.example"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input string) {
		host, err := ParseHost(input)
		if err != nil {
			return
		}
		if again, err := ParseHost(host.String()); err != nil || again != host {
			t.Errorf("ParseHost(%q) = %v, which reparses as %v, %v; expected the same host", input, host, again, err)
		}
	})
}

func TestClassifyAddress(t *testing.T) {
	for expected, addrs := range map[networkZone]string{
		zonePublic:    "93.184.216.34 172.32.0.1 2606:4700::1 64:ff9b::808:808",
		zonePrivate:   "10.1.2.3 172.16.0.1 192.168.1.1 100.64.0.1 198.18.0.1 0.1.2.3 fd12::1 fec0::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1:: ::a00:1",
		zoneLoopback:  "127.0.0.1 127.9.9.9 0.0.0.0 :: ::1 ::ffff:127.0.0.1 2002:7f00:1::",
		zoneLinkLocal: "169.254.169.254 ::ffff:169.254.169.254 fe80::1%eth0 168.63.129.16 100.100.100.200 fd00:ec2::254 224.0.0.1 255.255.255.255",
	} {
		for addr := range strings.FieldsSeq(addrs) {
			if got := classifyAddress(netip.MustParseAddr(addr)); got != expected {
				t.Errorf("classifyAddress(%s) = %d; expected %d", addr, got, expected)
			}
		}
	}
}

func TestPolicyMaxAllowedZone(t *testing.T) {
	named := Policy{AllowedHosts: mustParseHosts(t, "db.corp.test", "*.example.test", "api.test:8443")}
	registries := Policy{AllowRegistries: true, Mirrors: mustParseHosts(t, "nexus.test:8081", "npm.pkg.github.com")}
	for _, c := range []struct {
		policy   Policy
		host     string
		expected networkZone
	}{
		{Policy{}, "example.test", zoneNone},
		{Policy{Mirrors: registries.Mirrors}, "nexus.test:8081", zoneNone},
		{Policy{AllowInternet: true}, "example.test:22", zonePublic},
		{Policy{AllowInternet: true, Mirrors: registries.Mirrors}, "nexus.test:8081", zoneLoopback},
		{named, "DB.corp.test.", zoneLinkLocal},
		{named, "db.corp.test:22", zoneNone},
		{named, "a.db.corp.test", zoneNone},
		{named, "a.b.example.test", zonePrivate},
		{named, "a.example.test:22", zoneNone},
		{named, "example.test", zoneNone},
		{named, "badexample.test", zoneNone},
		{named, "api.test:8443", zoneLinkLocal},
		{named, "api.test", zoneNone},
		{named, "pypi.org", zoneNone},
		{registries, "sum.golang.org", zoneLoopback},
		{registries, "files.pythonhosted.org", zoneLoopback},
		{registries, "pypi.org:22", zoneNone},
		{registries, "github.com", zoneNone},
		{registries, "pkg-npm.githubusercontent.com", zoneLoopback},
		{registries, "cdn.npmmirror.com", zoneNone},
	} {
		if got := c.policy.maxAllowedZone(mustParseHosts(t, c.host)[0]); got != c.expected {
			t.Errorf("%+v.maxAllowedZone(%s) = %d; expected %d", c.policy, c.host, got, c.expected)
		}
	}
}
