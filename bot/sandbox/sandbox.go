// Package sandbox runs untrusted commands in bubblewrap, without credentials.
// They can access only their own files and the toolchains, and the network only through afk's proxy.
//
// A Sandbox holds the launch method that works on this host. An Instance is a
// private set of directories. Each Run creates new namespaces over those
// directories, with afk itself as PID 1: see Init.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/afk/afk/bot/sandbox/proxy"
	"github.com/afk/afk/bot/sandbox/shims"
	"github.com/afk/afk/bot/service"
)

// Config specifies which host resources the sandbox can access.
type Config struct {
	Disabled       bool     // run commands directly on the host
	Dir            string   // a new temporary directory
	ExecutablePath string   // afk's binary, available as `afk` in the sandbox
	Environ        []string // the job's environment; only allow-listed variables are passed

	AllowHosts []string // "registries" means the package registries
	AllowPorts []int    // host loopback ports
	AllowPaths []string // read-only; may be under one of HiddenPaths
	PassEnv    []string // variable names; a trailing * matches any suffix
	Services   []string // entries for service.ParseCommands, or "none" to start no declared service either

	PublicRepository bool     // allows the registries, since a public repository cannot be leaked to them
	HiddenPaths      []string // never visible, even if on PATH or in a mounted directory
	SharedPaths      []string // host paths mounted read-only in every instance
	Log              func(string)
	AddSecrets       func(values ...string) // optional; receives the tokens in registries' URLs
}

// Sandbox creates instances. It is safe for concurrent use.
type Sandbox struct {
	cfg             Config
	env             envMap
	policy          proxy.Policy
	upstream        *proxy.Upstream
	launcher        launcher
	mounts          []mount
	hostMounts      []mount // normalized mounts of host files
	getMirrors      func() mirrorConfig
	supportsOverlay func() bool
	nameCounter     atomic.Int64

	configuredServices []service.Service
	servicePortLock    chan struct{} // see reserveServicePorts

	hostHomeDir               string
	hiddenPaths, allowedPaths []string // real paths
	maskedPaths               []string // hiddenPaths and the toolchains' credential files
	certificateEnv            envMap   // variables that point to copied certificate files
	searchPath                []string
	shims                     shims.Config

	lifetimeCtx    context.Context // canceled by Close
	cancelLifetime context.CancelFunc
	closeMu        sync.RWMutex // read-locked while a command runs
}

// Open tries each launcher until one works. If none does, the error lists the
// remedies; Open never falls back to running without isolation.
func Open(ctx context.Context, cfg Config) (*Sandbox, error) {
	if cfg.Log == nil {
		cfg.Log = func(string) {}
	}
	s := &Sandbox{cfg: cfg, env: parseEnviron(cfg.Environ), servicePortLock: make(chan struct{}, 1)}
	s.upstream = proxy.NewUpstream(s.env.getValue)
	s.lifetimeCtx, s.cancelLifetime = context.WithCancel(context.WithoutCancel(ctx))
	s.policy.QueryMirrors = sync.OnceValue(s.queryRegistries)
	s.supportsOverlay, s.getMirrors = sync.OnceValue(s.probeOverlay), sync.OnceValue(s.findMirrors)
	if err := s.setUp(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	go s.runIfOpen(func() { s.getMirrors() })
	return s, nil
}

func (s *Sandbox) setUp(ctx context.Context) error {
	if err := s.createRootDir(); err != nil {
		return err
	}
	if err := errors.Join(s.parseOptions(), s.parseServices(), s.resolveConfigPaths()); err != nil || s.cfg.Disabled {
		return err
	}
	return s.setUpIsolation(ctx)
}

func (s *Sandbox) parseOptions() error {
	s.policy.AllowRegistries = s.cfg.PublicRepository
	for _, value := range s.cfg.AllowHosts {
		if strings.EqualFold(value, "registries") {
			s.policy.AllowRegistries = true
			continue
		}
		host, err := proxy.ParseHost(value)
		if err != nil {
			return fmt.Errorf("allow-hosts: %w", err)
		}
		s.policy.AllowedHosts = append(s.policy.AllowedHosts, host)
	}
	for _, port := range s.cfg.AllowPorts {
		if !s.cfg.Disabled && !isBridgeablePort(port) {
			return fmt.Errorf("allow-ports: %d cannot be bridged; map the service to a port from 1024 to 65535, other than afk's own %d and %d", port, proxyPort, modelPort)
		}
	}
	if len(listBridgedPorts(s.cfg.AllowPorts, s.policy)) > maxBridgedPorts {
		return fmt.Errorf("allow-ports: at most %d ports can be bridged", maxBridgedPorts)
	}
	for _, name := range s.cfg.PassEnv {
		if name, _, hasValue := strings.Cut(name, "="); hasValue || name == "*" {
			return fmt.Errorf("pass-env: takes only the names of variables; set %s under the step's `env:` and name it here", name)
		}
	}
	return nil
}

func (s *Sandbox) createRootDir() (err error) {
	parent := s.cfg.Dir
	s.cfg.Dir = ""
	if parent == "" || s.cfg.ExecutablePath == "" {
		return errors.New("the sandbox needs a directory and the path of afk's binary")
	}
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return err
	}
	if s.cfg.ExecutablePath, err = resolveRealPath(s.cfg.ExecutablePath); err != nil {
		return err
	}
	if parent, err = resolveRealPath(parent); err != nil {
		return err
	}
	if s.cfg.Disabled && strings.Contains(parent, ":") {
		return fmt.Errorf("%s cannot be put on PATH, as it has a colon in it; set TMPDIR to another directory", parent)
	}
	if s.cfg.Dir, err = os.MkdirTemp(parent, "sandbox"); err != nil {
		return err
	}
	return errors.Join(os.Mkdir(s.getHostPath("bin"), 0o700), os.Symlink(s.cfg.ExecutablePath, s.getHostPath("bin", "afk")))
}

func (s *Sandbox) getHostPath(names ...string) string {
	return filepath.Join(slices.Insert(names, 0, s.cfg.Dir)...)
}

func (s *Sandbox) generateDirName(kind string) string { return fmt.Sprint(kind, s.nameCounter.Add(1)) }

// runIfOpen calls f unless the sandbox is closed, and reports whether it did. Close waits for f.
func (s *Sandbox) runIfOpen(f func()) bool {
	s.closeMu.RLock()
	defer s.closeMu.RUnlock()
	open := s.lifetimeCtx.Err() == nil
	if open {
		f()
	}
	return open
}

// Describe returns a short description of the isolation mode.
func (s *Sandbox) Describe() string {
	if s.cfg.Disabled {
		return "off: commands run on this machine, with its files and network"
	}
	return "bubblewrap, " + s.launcher.name
}

// Close kills running commands and deletes every instance.
func (s *Sandbox) Close() error {
	s.cancelLifetime()
	s.closeMu.Lock()
	defer s.closeMu.Unlock()
	if s.cfg.Dir == "" {
		return nil
	}
	return s.removeAll(s.cfg.Dir)
}
