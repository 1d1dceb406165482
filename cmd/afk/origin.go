package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/afk/afk/bot/git"
	"github.com/afk/afk/bot/options"
	"github.com/afk/afk/issues/gh"
)

func (p processContext) resolveGitHubConfig(ctx context.Context, o options.Options) (c gh.Config, err error) {
	c = gh.Config{
		ServerURL: strings.TrimRight(p.getenv("GITHUB_SERVER_URL"), "/"), APIURL: p.getenv("GITHUB_API_URL"), GraphQLURL: p.getenv("GITHUB_GRAPHQL_URL"),
		Token: o.GitHubToken, AppID: o.AppID, AppKey: o.AppKey,
	}
	name := strings.TrimSpace(p.getenv("GITHUB_REPOSITORY"))
	if name == "" {
		var server string
		if server, name, err = p.resolveOrigin(ctx); err != nil {
			return c, err
		}
		if c.ServerURL+c.APIURL == "" {
			c.ServerURL = server
			if server != "https://github.com" && p.getenv("AFK_GITHUB_TOKEN") == "" {
				c.Token = "" // GITHUB_TOKEN is for github.com, and origin may be an untrusted server
			}
		}
	}
	if c.Owner, c.Name, _ = strings.Cut(name, "/"); c.Owner == "" || c.Name == "" || strings.Contains(c.Name, "/") {
		return c, fmt.Errorf("GITHUB_REPOSITORY must be owner/name, not %q", name)
	}
	if c.Token == "" && c.AppID == "" {
		c.Token, err = p.readGhCLIToken(ctx, cmp.Or(c.ServerURL, c.APIURL, "https://github.com"))
	}
	return c, err
}

func (p processContext) readGhCLIToken(ctx context.Context, server string) (string, error) {
	_, hostname, _ := strings.Cut(server, "://")
	hostname, _, _ = strings.Cut(strings.TrimPrefix(hostname, "api."), "/")
	if token, err := p.runProgram(ctx, "gh", "auth", "token", "--hostname", hostname); err == nil && token != "" {
		return token, nil
	}
	if hostname == "github.com" || p.getenv("GITHUB_SERVER_URL")+p.getenv("GITHUB_API_URL") != "" {
		return "", errors.New("there is no GitHub token. Set GITHUB_TOKEN, or run `gh auth login`")
	}
	return "", fmt.Errorf("there is no GitHub token for %s. Set AFK_GITHUB_TOKEN, or run `gh auth login --hostname %[1]s`", hostname)
}

// resolveOrigin parses the origin remote. Errors omit its URL, which may contain a password.
func (p processContext) resolveOrigin(ctx context.Context) (server, name string, err error) {
	const alternative = "set GITHUB_REPOSITORY to owner/name"
	remote, err := p.runProgram(ctx, "git", "remote", "get-url", "origin")
	if err != nil {
		if _, err := p.openClone(); err != nil {
			return "", "", fmt.Errorf("%w, or %s", err, alternative)
		}
		return "", "", errors.New("this clone has no remote called origin. Add one, or " + alternative)
	}
	server, name, ok := parseRemote(remote, func(alias string) string { return p.resolveSSHHost(ctx, alias) })
	if !ok {
		return "", "", errors.New("origin is not the address of a repository on GitHub. Change it, or " + alternative)
	}
	return server, name, nil
}

// resolveSSHHost resolves alias with the user's ssh configuration. `ssh -G` opens no connection.
func (p processContext) resolveSSHHost(ctx context.Context, alias string) string {
	config, _ := p.runProgram(ctx, "ssh", "-G", alias) // without ssh, there are no aliases
	for line := range strings.Lines(config) {
		if hostname, ok := strings.CutPrefix(line, "hostname "); ok {
			return strings.ToLower(strings.TrimSpace(hostname))
		}
	}
	return alias
}

// parseRemote returns the web URL of a remote's server, and the repository's owner/name.
func parseRemote(remote string, sshHost func(alias string) string) (server, name string, ok bool) {
	address, err := git.ParseRemoteURL(remote)
	if err != nil {
		return "", "", false
	}
	if name, ok = git.ParseRepositoryName(address); !ok {
		return "", "", false
	}
	hostname := strings.TrimSuffix(address.Host, ":"+address.Port())
	if strings.Contains(address.Scheme, "ssh") && hostname != "github.com" {
		hostname = sshHost(hostname)
	}
	switch {
	case strings.HasSuffix("."+hostname, ".github.com"):
		return "https://github.com", name, true
	case strings.HasPrefix(address.Scheme, "http"):
		return address.Scheme + "://" + address.Host, name, true
	}
	return "https://" + hostname, name, true
}
