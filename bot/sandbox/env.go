package sandbox

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/afk/afk/bot/ecosystem"
	"github.com/afk/afk/bot/sandbox/shims"
	"github.com/afk/afk/bot/text"
)

const (
	systemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	userName   = "afk"
	hostname   = "afk"
)

var proxyVariables = []string{"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"}

var proxyVariablePattern = text.NewLazyRegexp(`(?i)(?:^|_)(?:https?|all|no|env|npm_config)_(?:no)?proxy$`)

func listToolchainVariables() []string {
	return ecosystem.CollectField(func(e ecosystem.Ecosystem) []string { return e.ToolchainVariables })
}

func listCertificateVariables() []string {
	return ecosystem.CollectField(func(e ecosystem.Ecosystem) []string { return e.CertificateVariables }, "SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO")
}

type envMap map[string]string

func parseEnviron(list []string) envMap {
	env := envMap{}
	env.setEntries(list...)
	return env
}

func (e envMap) getValue(name string) string { return e[name] }

func (e envMap) setEntries(list ...string) {
	for _, entry := range list {
		if name, value, ok := strings.Cut(entry, "="); ok {
			e[name] = value
		}
	}
}

func (e envMap) listMatching(patterns []string) (list []string) {
	for _, name := range slices.Sorted(maps.Keys(e)) {
		if text.MatchesAny(name, patterns) {
			list = append(list, name+"="+e[name])
		}
	}
	return list
}

func (inst *Instance) buildEnvironment(c Command, mirrors mirrorConfig) []string {
	s := inst.sandbox
	env := envMap{"LANG": "C.UTF-8", "TERM": "dumb", "USER": userName, "LOGNAME": userName, "SHELL": findShell()}
	passthroughVariables := ecosystem.CollectField(func(e ecosystem.Ecosystem) []string { return e.EnvVariables }, "LANG", "LANGUAGE", "LC_*", "TZ", "CI", "NO_COLOR", "SOURCE_DATE_EPOCH")
	for _, entry := range s.env.listMatching(passthroughVariables) {
		env.setEntries(stripURLCredentials(entry))
	}
	env.setEntries(s.env.listMatching(listCertificateVariables())...)
	maps.Copy(env, s.buildToolchainEnv())
	for name, value := range s.shims.Env {
		env[name] = strings.ReplaceAll(value, shims.WorkDirPlaceholder, inst.WorkDir())
	}
	env.setEntries(mirrors.env...)
	env.setEntries(s.env.listMatching(s.cfg.PassEnv)...)
	maps.Copy(env, s.certificateEnv)
	bin := sandboxBinDir
	switch {
	case s.cfg.Disabled:
		bin = s.getHostPath("bin")
		env.setEntries(s.env.listMatching(append([]string{"USER", "LOGNAME"}, proxyVariables...))...)
		env.setEntries("TMPDIR=" + inst.getHostPath("tmp"))
	case c.OmitProxy: // `pass-env` may name the job's proxy, which the sandbox cannot reach
		maps.DeleteFunc(env, func(name, _ string) bool { return proxyVariablePattern().MatchString(name) })
	default:
		env.setEntries(buildProxyEnv()...)
	}
	// Directories that setup can write to come last in PATH, so they cannot shadow git.
	searchPath := append([]string{bin}, s.searchPath...)
	for _, dir := range ecosystem.CollectField(func(e ecosystem.Ecosystem) []string { return e.UserBinDirs }, ".local/bin") {
		searchPath = append(searchPath, inst.HomeDir()+"/"+dir)
	}
	env.setEntries("HOME="+inst.HomeDir(), "PWD="+inst.WorkDir(), "PATH="+strings.Join(searchPath, ":"))
	env.setEntries(c.Env...)
	return env.listMatching([]string{"*"})
}

// Getenv returns the value of a sandbox-defined variable, such as HOME or PATH, for the instance's commands.
func (inst *Instance) Getenv(name string) string {
	return parseEnviron(inst.buildEnvironment(Command{}, mirrorConfig{})).getValue(name)
}

// findShell returns the sandbox user's login shell, which the agent CLIs use to run commands.
func findShell() string {
	if pathExists("/bin/bash") {
		return "/bin/bash"
	}
	return "/bin/sh"
}

// buildToolchainEnv returns the toolchain location variables. It sets those that
// default to a path under HOME explicitly, because HOME differs in the sandbox.
func (s *Sandbox) buildToolchainEnv() envMap {
	env := parseEnviron(s.env.listMatching(listToolchainVariables()))
	for _, e := range ecosystem.List() {
		for name, dir := range e.ToolchainHomes {
			if dir = filepath.Join(s.env["HOME"], dir); filepath.IsAbs(dir) && pathExists(dir) {
				env[name] = cmp.Or(env[name], dir)
			}
		}
	}
	return env
}

// buildProxyEnv returns the variables that select afk's proxy.
func buildProxyEnv() []string {
	const url, local = "=http://127.0.0.1:{port}", "=localhost,127.0.0.1,::1,0.0.0.0," + hostname
	list := ecosystem.CollectField(func(e ecosystem.Ecosystem) []string { return e.ProxyEnv },
		"HTTP_PROXY"+url, "HTTPS_PROXY"+url, "http_proxy"+url, "https_proxy"+url, "NO_PROXY"+local, "no_proxy"+local)
	for i := range list {
		list[i] = strings.ReplaceAll(list[i], "{port}", strconv.Itoa(proxyPort))
	}
	return list
}

var urlCredentialsPattern = text.NewLazyRegexp(`://\S*@`)

// stripURLCredentials removes the user and password from every URL in s. It strips
// up to the last @ of a word, because a password may contain any character.
func stripURLCredentials(s string) string { return urlCredentialsPattern().ReplaceAllString(s, "://") }
