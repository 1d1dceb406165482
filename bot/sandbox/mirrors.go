package sandbox

import (
	"context"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/afk/afk/bot/ecosystem"
	"github.com/afk/afk/bot/sandbox/proxy"
	"github.com/afk/afk/bot/secrets"
	"github.com/afk/afk/bot/text"
)

const packageManagerTimeout = 10 * time.Second

// mirrorConfig holds the registries that the host's package managers use, and the
// settings that select them in the sandbox. The settings are regenerated from
// the URLs alone, so they contain no credentials.
type mirrorConfig struct {
	hosts   []proxy.Host
	aliases *proxy.Aliases // nil unless a URL may contain a token
	env     []string
	files   map[string]string // relative to HOME
	tokens  []string          // found in the URLs

	hasMalformedURL    bool
	secrets            []string // values of job variables with secret-like names
	passedEnv          []string // NAME=value entries allowed by `pass-env`
	resolveVisiblePath func(path string) string
	newAliases         func() *proxy.Aliases
}

func listMirrorVariables() []string {
	return ecosystem.CollectField(func(e ecosystem.Ecosystem) []string { return e.MirrorVariables })
}

// newMirrorConfig returns an empty configuration, and the view through which ecosystems fill it.
func (s *Sandbox) newMirrorConfig() (*mirrorConfig, *ecosystem.MirrorConfig) {
	m := &mirrorConfig{files: map[string]string{}, secrets: secrets.FindEnvCredentials(s.cfg.Environ), passedEnv: s.env.listMatching(s.cfg.PassEnv), resolveVisiblePath: s.resolveVisiblePath}
	m.newAliases = func() *proxy.Aliases { return proxy.NewAliases(proxyPort) }
	passed := parseEnviron(append(s.env.listMatching([]string{"HOME"}), m.passedEnv...))
	view := &ecosystem.MirrorConfig{
		Files: m.files, JobEnv: s.env, TempDir: s.cfg.Dir, SandboxHome: sandboxRootDir + "/home",
		ReadFile: os.ReadFile, RunProgram: s.runPackageManager, RegisterURLs: m.registerURLs, ExposeCAFile: m.exposeCAFile,
		ExpandPassedEnv: func(value string) string { return os.Expand(value, passed.getValue) },
		FindProgram:     func(name string) string { path, _ := resolveRealPath(s.findExecutable(name)); return path },
	}
	if !s.cfg.Disabled {
		view.ProxyPort = proxyPort
	}
	return m, view
}

func (s *Sandbox) findMirrors() mirrorConfig {
	m, view := s.newMirrorConfig()
	if s.cfg.Disabled {
		var listener net.Listener
		m.newAliases = func() *proxy.Aliases { return s.listenForAliases(&listener) }
		defer func() { s.serveAliases(listener, m) }()
	}
	for _, entry := range s.env.listMatching(listMirrorVariables()) {
		if name, value, _ := strings.Cut(entry, "="); value != "" {
			view.Env = append(view.Env, name+"="+m.registerURLs(value))
		}
	}
	for _, e := range ecosystem.List() {
		if e.ConfigureMirrors == nil {
			continue
		}
		if err := e.ConfigureMirrors(view); err != nil && s.lifetimeCtx.Err() == nil {
			s.cfg.Log(err.Error() + ".")
		}
	}
	if m.hasMalformedURL {
		s.cfg.Log("A registry's URL is malformed, so its package manager cannot download in the sandbox. Percent-encode its password, and any @ in its path.")
	}
	if s.cfg.AddSecrets != nil {
		s.cfg.AddSecrets(m.tokens...)
	}
	m.env = view.Env
	return *m
}

// listenForAliases opens a host port, because a disabled sandbox has no proxy.
func (s *Sandbox) listenForAliases(listener *net.Listener) *proxy.Aliases {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		s.cfg.Log("Cannot serve the registry mirrors: " + err.Error() + ".")
		return proxy.NewAliases(0)
	}
	*listener = l
	return proxy.NewAliases(l.Addr().(*net.TCPAddr).Port)
}

func (s *Sandbox) serveAliases(listener net.Listener, m *mirrorConfig) {
	if listener != nil {
		handler := proxy.NewServer(proxy.Policy{AllowInternet: true, Mirrors: m.hosts, Aliases: m.aliases}, s.upstream).ServeAliases
		server := serveHTTP(s.lifetimeCtx, listener, http.HandlerFunc(handler))
		context.AfterFunc(s.lifetimeCtx, func() { server.Close() })
	}
}

// GetMirrorAliases returns the loopback URLs that commands get in place of mirrors' URLs, or nil if there are none.
func (s *Sandbox) GetMirrorAliases() *proxy.Aliases { return s.getMirrors().aliases }

// replaceRevealedAliases returns m with the real URLs of the mirrors that are known to be public.
func (m mirrorConfig) replaceRevealedAliases() mirrorConfig {
	if m.aliases == nil {
		return m
	}
	m.env, m.files = slices.Clone(m.env), maps.Clone(m.files)
	for i, entry := range m.env {
		m.env[i] = m.aliases.ReplaceRevealed(entry)
	}
	for name, content := range m.files {
		m.files[name] = m.aliases.ReplaceRevealed(content)
	}
	return m
}

// queryRegistries takes a third of the agent's startup time, so it runs only once a command requests a host.
func (s *Sandbox) queryRegistries() []proxy.Host {
	m, view := s.newMirrorConfig()
	for _, e := range ecosystem.List() {
		if e.QueryRegistry != nil {
			m.registerURLs(e.QueryRegistry(view))
		}
	}
	return m.hosts
}

// runPackageManager runs program with only the job variables that configure it. It returns nil if program is not installed.
func (s *Sandbox) runPackageManager(env []string, program string, args ...string) ([]byte, error) {
	if !s.hasExecutable(program) {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(s.lifetimeCtx, packageManagerTimeout)
	defer cancel()
	cmd := s.newHostCommand(ctx, program, args...)
	cmd.Env = slices.Concat(s.env.listMatching(slices.Concat(listMirrorVariables(), listToolchainVariables(), env, []string{"HOME", "XDG_CONFIG_HOME"}, slices.Collect(maps.Keys(s.shims.Env)))),
		slices.DeleteFunc(slices.Clone(env), func(entry string) bool { return !strings.Contains(entry, "=") }), []string{"PATH=" + strings.Join(s.searchPath, ":")})
	cmd.WaitDelay = time.Second
	return cmd.Output()
}

// exposeCAFile returns the sandbox path of a package manager's CA file. If path is not
// visible, its certificates are copied to name under HOME; home is the manager's syntax for HOME.
func (m *mirrorConfig) exposeCAFile(path, home, name string) string {
	if visiblePath := m.resolveVisiblePath(path); visiblePath != "" {
		return visiblePath
	}
	certificates := readCertificates(path)
	if certificates == "" {
		return ""
	}
	m.files[name] = certificates
	return home + "/" + name
}

// unresolvableURL replaces a malformed URL. Omitting the setting would make
// the package manager fetch a public package of the same name.
const unresolvableURL = "https://malformed-registry-url.invalid/"

var (
	userinfoPattern = text.NewLazyRegexp(`://[^/\s]*@`)
	// This @ may end a password or be part of a query token.
	ambiguousUserinfoPattern = text.NewLazyRegexp(`://[^/\s]*\?[^/\s]*=[^/\s]*@`)
	// Any other @ after the host may end a password that contains a slash, except in these two forms.
	azureFeedViewPattern = text.NewLazyRegexp(`/_packaging/[^/@]+@`)                // Azure Artifacts
	npmScopeURLPattern   = text.NewLazyRegexp(`^https?://[^/@]+\.[^@]*/@[\w-]+/?$`) // scope without userinfo
	// Entries are separated by whitespace, and in GOPROXY by commas and pipes.
	httpURLPattern = text.NewLazyRegexp(`(?i)https?://[^,|\s]+`)
)

// registerURLs adds the host of each URL in setting to m.hosts, and returns setting without credentials.
func (m *mirrorConfig) registerURLs(setting string) string {
	setting = strings.TrimSpace(setting)
	stripped := userinfoPattern().ReplaceAllString(setting, "://")
	hosts, ok := parseRegistryHosts(stripped)
	if !ok || ambiguousUserinfoPattern().MatchString(setting) || hasAmbiguousAtSign(stripped) && !npmScopeURLPattern().MatchString(setting) {
		m.hasMalformedURL = true
		return unresolvableURL
	}
	m.hosts = append(m.hosts, hosts...)
	return httpURLPattern().ReplaceAllStringFunc(stripped, m.withholdTokens)
}

func hasAmbiguousAtSign(stripped string) bool {
	return strings.Count(stripped, "@") > len(azureFeedViewPattern().FindAllString(stripped, -1))
}

func parseRegistryHosts(setting string) (hosts []proxy.Host, ok bool) {
	for _, rawURL := range httpURLPattern().FindAllString(setting, -1) {
		host, err := proxy.ParseHost(rawURL)
		if err != nil {
			return nil, false
		}
		hosts = append(hosts, host)
	}
	return hosts, true
}

// withholdTokens returns an alias for rawURL, unless it is known to contain no token or `pass-env` passes it.
func (m *mirrorConfig) withholdTokens(rawURL string) string {
	rawURL, _, _ = strings.Cut(rawURL, "#") // clients never send a fragment
	u, err := url.Parse(rawURL)
	if err != nil {
		m.hasMalformedURL = true
		return unresolvableURL
	}
	tokens := secrets.FindURLTokens(rawURL)
	for _, value := range m.secrets {
		if strings.Contains(rawURL, value) {
			tokens = append(tokens, value)
		}
	}
	m.tokens = append(m.tokens, tokens...)
	isPassed := slices.ContainsFunc(m.passedEnv, func(entry string) bool { return strings.Contains(entry, rawURL) })
	if isPassed || len(tokens) == 0 && !secrets.MayContainToken(u) {
		return rawURL
	}
	if m.aliases == nil {
		m.aliases = m.newAliases()
	}
	return m.aliases.AddMirror(u, tokens)
}
