package git

import (
	"errors"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/afk/afk/bot/text"
)

var repositoryPathPattern = text.NewLazyRegexp(`^/[\w.-]+/[\w.-]+$`)

// ParseRemoteURL parses a network remote in any syntax that git accepts. The result
// has only a scheme, a host and a clean path. Errors omit address, because it may
// contain a password.
func ParseRemoteURL(address string) (*url.URL, error) {
	address = strings.TrimSpace(address)
	if host, rest, ok := strings.Cut(address, ":"); ok && !strings.Contains(host, "/") && !strings.HasPrefix(rest, "//") && !strings.HasPrefix(rest, ":") {
		address = "ssh://" + host + "/" + rest // git@host:owner/name
	}
	u, err := url.Parse(address)
	if err != nil || !hostPattern().MatchString(u.Host) || !slices.Contains([]string{"https", "http", "ssh", "git+ssh", "ssh+git", "git"}, u.Scheme) {
		return nil, errors.New("its URL is not a valid HTTP, SSH or git URL")
	}
	host := strings.TrimSuffix(strings.ToLower(u.Host), map[string]string{"https": ":443", "http": ":80"}[u.Scheme])
	return &url.URL{Scheme: u.Scheme, Host: host, Path: path.Clean("/" + u.Path)}, nil
}

var hostPattern = text.NewLazyRegexp(`^(\w[\w.-]*|\[[0-9a-fA-F:]+\])(:\d+)?$`)

// ParseRepositoryName returns the owner/name in address, and whether its path has that form.
func ParseRepositoryName(address *url.URL) (string, bool) {
	name := strings.TrimSuffix(address.Path, ".git")
	return strings.TrimPrefix(name, "/"), repositoryPathPattern().MatchString(name) && path.Clean(name) == name
}
