package git

import (
	"context"
	"regexp"
	"strings"
	"testing"
)

var parentRemote = Remote{URL: "https://github.com/acme/widgets.git", GetToken: func(context.Context) (string, error) { return "secret", nil }}

const authenticatedLibURL = "https://github.com/acme/lib.git with the token"

var submoduleAddresses = map[string]string{
	"../lib":                                  authenticatedLibURL,
	"../lib.git/":                             authenticatedLibURL,
	"./../../acme/lib.git":                    authenticatedLibURL,
	"git@github.com:acme/lib.git":             authenticatedLibURL,
	"ssh://git@GitHub.com:22/acme/lib":        authenticatedLibURL,
	"git://github.com/acme/lib":               authenticatedLibURL,
	"http://github.com/acme/lib":              authenticatedLibURL,
	"https://me:pw@github.com:443/acme/lib":   authenticatedLibURL,
	"https://github.com:8443/acme/lib":        "https://github.com:8443/acme/lib",
	"https://github.com.example.com/acme/lib": "https://github.com.example.com/acme/lib",
	"https://github.com@example.com/acme/lib": "https://example.com/acme/lib",
	"git@example.com:group/sub/lib.git":       "https://example.com/group/sub/lib.git",
	"ssh://git@example.com:2222/lib.git":      "https://example.com/lib.git",
	"http://example.com/lib?a=b":              "https://example.com/lib",
	"../../../example.com/acme/lib":           "",
	"https://github.com/login/oauth/x":        "",
	"file:///etc":                             "",
	"/etc":                                    "",
	"ext::sh -c id":                           "",
	"-oProxyCommand=id:a/b":                   "",
	"":                                        "",
}

func TestResolveSubmoduleRemote(t *testing.T) {
	for address, expected := range submoduleAddresses {
		remote, _ := parentRemote.resolveSubmoduleRemote(address)
		if remote.GetToken != nil {
			remote.URL += " with the token"
		}
		if remote.URL != expected {
			t.Errorf("resolveSubmoduleRemote(%q) = %q; expected %q", address, remote.URL, expected)
		}
	}
	if remote, _ := (Remote{URL: "https://example.com/a/b"}).resolveSubmoduleRemote("https://github.com/acme/private"); remote.GetToken != nil {
		t.Error("a submodule of a third-party repository has a token; expected none")
	}
}

func TestSubmoduleRemoteInvalidatesRejectedToken(t *testing.T) {
	parent, invalidated := parentRemote, ""
	parent.InvalidateToken = func(token string) { invalidated = token }
	if remote, _ := parent.resolveSubmoduleRemote("../lib"); remote.InvalidateToken != nil {
		remote.InvalidateToken("rejected")
	}
	if invalidated != "rejected" {
		t.Errorf("invalidated token = %q; expected rejected", invalidated)
	}
}

func FuzzResolveSubmoduleRemote(f *testing.F) {
	for address := range submoduleAddresses {
		f.Add(address)
	}
	sameServerPattern := regexp.MustCompile(`^https://github\.com/[\w.-]+/[\w.-]+\.git$`)
	f.Fuzz(func(t *testing.T, address string) {
		remote, err := parentRemote.resolveSubmoduleRemote(address)
		if err == nil && (!strings.HasPrefix(remote.URL, "https://") || strings.ContainsAny(remote.URL, "\n\x00 ") || remote.GetToken != nil && !sameServerPattern.MatchString(remote.URL)) {
			t.Errorf("resolveSubmoduleRemote(%q) = %q; expected a valid HTTPS URL, with a token only for a repository on the same server", address, remote.URL)
		}
	})
}
