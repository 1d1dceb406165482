package main

import (
	"cmp"
	"regexp"
	"strings"
	"testing"
)

const expectedGitHubRemote = "https://github.com acme/digit"

var remoteCases = map[string]string{
	"https://github.com/acme/digit":                    expectedGitHubRemote,
	"https://github.com/acme/digit.git/":               expectedGitHubRemote,
	"HTTPS://me:pass%40word@WWW.GitHub.com/acme/digit": expectedGitHubRemote,
	"http://github.com//acme/digit.git\r\n":            expectedGitHubRemote,
	"git@github.com:acme/digit.git":                    expectedGitHubRemote,
	"github.com:/acme/digit":                           expectedGitHubRemote,
	"org-123@github.com:acme/digit.git":                expectedGitHubRemote,
	"ssh://git@ssh.github.com:443/acme/digit.git":      expectedGitHubRemote,
	"git+ssh://git@github.com/acme/digit":              expectedGitHubRemote,
	"git://github.com/acme/digit.git":                  expectedGitHubRemote,
	"work:acme/digit":                                  expectedGitHubRemote,
	"git@github.com:123/.github.git":                   "https://github.com 123/.github",
	"https://ghe.example.com:8443/acme/digit.git":      "https://ghe.example.com:8443 acme/digit",
	"ssh://git@ghe.example.com:2222/acme/digit":        "https://ghe.example.com acme/digit",
	"https://notgithub.com/acme/digit":                 "https://notgithub.com acme/digit",
	"https://github.com@example.com/acme/digit":        "https://example.com acme/digit",
	"https://github.com/acme":                          "",
	"https://github.com/acme/.git":                     "",
	"https://example.com/group/sub/digit":              "",
	"../acme/digit":                                    "",
	"srv/acme/digit":                                   "",
	"file://host/acme/digit":                           "",
	"-oProxyCommand=id:acme/digit":                     "",
}

func resolveTestAlias(name string) string {
	return cmp.Or(map[string]string{"work": "github.com"}[name], name)
}

func TestParseRemote(t *testing.T) {
	for origin, expected := range remoteCases {
		if server, name, ok := parseRemote(origin, resolveTestAlias); strings.TrimSpace(server+" "+name) != expected || ok != (expected != "") {
			t.Errorf("parseRemote(%q) = %q, %q; expected %q", origin, server, name, expected)
		}
	}
}

func FuzzParseRemote(f *testing.F) {
	for origin := range remoteCases {
		f.Add(origin)
	}
	plain := regexp.MustCompile(`^https?://[^/@\s-][^/@\s]*/[\w.-]+/[\w.-]+$`)
	f.Fuzz(func(t *testing.T, origin string) {
		server, name, ok := parseRemote(origin, resolveTestAlias)
		if _, again, _ := parseRemote(server+"/"+name+".git", resolveTestAlias); ok && (again != name || !plain.MatchString(server+"/"+name)) {
			t.Errorf("parseRemote(%q) = %q, %q; expected a plain URL that parses to the same name", origin, server, name)
		}
	})
}
