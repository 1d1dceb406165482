package sandbox

import (
	"encoding/pem"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/afk/afk/bot/ecosystem"
)

var (
	// One of these next to a bin directory identifies the parent as a dedicated toolchain directory.
	toolchainMarkers = []string{"include", "libexec", "shims", "Cellar"}
	// For any other parent, such as ~/.cargo or ~/.local, only these subdirectories are mounted.
	toolchainLibDirs = []string{"lib", "lib64"}
	// credentialFiles are the paths where tools store secrets, relative to the tool's directory.
	credentialFiles = []string{"credentials", "credentials.json", "etc/gitconfig", ".netrc", ".git-credentials", ".git/config", ".env", ".ssh", ".aws", "var/run"}
)

type toolchainMountCollector struct {
	sandbox      *Sandbox
	systemMounts []mount
	mounts       []mount
	seen         map[string]bool
}

func (s *Sandbox) listToolchainMounts(system []mount) []mount {
	c := &toolchainMountCollector{sandbox: s, systemMounts: system, seen: map[string]bool{}}
	for _, dir := range s.searchPath {
		c.addBinDir(dir)
	}
	for _, dir := range filepath.SplitList(s.env["SSL_CERT_DIR"]) {
		c.addPath(dir)
	}
	for _, paths := range s.buildToolchainEnv() {
		for _, path := range filepath.SplitList(paths) {
			c.addPath(path)
		}
	}
	for _, dir := range s.shims.ToolchainDirs {
		c.addPath(dir)
	}
	return c.mounts
}

func (c *toolchainMountCollector) addPath(path string) bool {
	found, err := listMountsForPath(path)
	if err != nil || !filepath.IsAbs(path) {
		return false
	}
	target := found[len(found)-1].path
	if c.sandbox.isUnsafeToMount(target) || isWithinAnyDir(target, c.sandbox.hiddenPaths) && !isWithinAnyDir(target, c.sandbox.allowedPaths) {
		return false
	}
	c.mounts = append(c.mounts, found...)
	return true
}

func (c *toolchainMountCollector) addBinDir(dir string) {
	if target, err := resolveRealPath(dir); err == nil && c.addPath(dir) && !c.seen[target] {
		c.seen[target] = true
		c.addToolchain(target)
		c.addSymlinkTargets(target)
	}
}

func (c *toolchainMountCollector) addToolchain(dir string) {
	if before, _, ok := strings.Cut(dir+"/", "/node_modules/"); ok {
		c.addPath(before + "/node_modules")
		return
	}
	parent := filepath.Dir(dir)
	if !slices.Contains([]string{"bin", "sbin", "shims"}, filepath.Base(dir)) || c.sandbox.isUnsafeToMount(parent) {
		return
	}
	markers := ecosystem.CollectField(func(e ecosystem.Ecosystem) []string { return e.ToolchainMarkers }, toolchainMarkers...)
	marked := slices.ContainsFunc(markers, func(mark string) bool { return pathExists(filepath.Join(parent, mark)) })
	cache := c.sandbox.env["RUNNER_TOOL_CACHE"]
	if (marked || cache != "" && isWithinDir(parent, cache)) && filepath.Base(parent) != ".local" {
		c.addPath(parent)
		return
	}
	for _, part := range toolchainLibDirs {
		c.addPath(filepath.Join(parent, part))
	}
}

func (c *toolchainMountCollector) addSymlinkTargets(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Type()&fs.ModeSymlink == 0 {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		if c.resolvesWithinSystem(path) {
			continue
		}
		target, err := resolveRealPath(path)
		if err != nil || !isExecutableFile(target) || !c.addPath(path) {
			continue
		}
		targetDir := filepath.Dir(target)
		// A script in a home directory may be next to unrelated files, but /opt/tool contains only the tool.
		if filepath.Base(targetDir) == "bin" || isWithinDir(filepath.Dir(targetDir), "/opt") {
			c.addBinDir(targetDir)
		} else {
			c.addToolchain(targetDir)
		}
	}
}

// resolvesWithinSystem is a fast path for the hundreds of symlinks in /usr/bin. It excludes
// /usr/local, whose toolchains must be searched for credential files.
func (c *toolchainMountCollector) resolvesWithinSystem(path string) bool {
	for range maxSymlinkDepth {
		if !isHostPathVisible(path, c.systemMounts) || isWithinDir(path, "/usr/local") {
			return false
		}
		target, err := os.Readlink(path)
		if err != nil {
			return true
		}
		if !filepath.IsAbs(target) {
			target = filepath.Join(filepath.Dir(path), target)
		}
		path = target
	}
	return true
}

func isExecutableFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

func findCredentialFiles(dir string) (paths []string) {
	names := ecosystem.CollectField(func(e ecosystem.Ecosystem) []string { return e.CredentialFiles }, credentialFiles...)
	versions, _ := filepath.Glob(filepath.Join(dir, "versions", "*"))
	if dir == "/usr" {
		versions, _ = filepath.Glob("/usr/share/*maven*")
		versions = append(versions, "/usr/local")
	}
	for _, root := range append([]string{dir}, versions...) {
		entries, _ := os.ReadDir(root)
		for _, name := range names {
			first, _, _ := strings.Cut(name, "/")
			if !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == first }) {
				continue
			}
			if path, err := resolveRealPath(filepath.Join(root, name)); err == nil {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

// copyCertificates copies the CA certificates named by listCertificateVariables into the sandbox.
// The originals are often in a hidden directory, and may share a file with a private key.
func (s *Sandbox) copyCertificates() (mounts []mount, err error) {
	s.certificateEnv = envMap{}
	for _, name := range listCertificateVariables() {
		if s.resolveVisiblePath(s.env[name]) != "" {
			continue
		}
		if certificates := readCertificates(s.env[name]); certificates != "" {
			if err := writeFileWithMode(s.getHostPath(name), strings.NewReader(certificates), 0o644); err != nil {
				return nil, err
			}
			s.certificateEnv[name] = filepath.Join(sandboxRootDir, "certificates", name+".pem")
			mounts = append(mounts, mount{mountReadOnly, s.certificateEnv[name], s.getHostPath(name)})
		}
	}
	return mounts, nil
}

// resolveVisiblePath returns the real path of a host file, or "" if it is not visible in the sandbox.
func (s *Sandbox) resolveVisiblePath(path string) string {
	if path == "" { // "" would resolve to the working directory
		return ""
	}
	if path, _ = resolveRealPath(path); isHostPathVisible(path, s.hostMounts) && !isWithinAnyDir(path, s.hiddenPaths) {
		return path
	}
	return ""
}

func readCertificates(path string) string {
	var certificates strings.Builder
	rest, _ := os.ReadFile(path)
	for {
		var block *pem.Block
		if block, rest = pem.Decode(rest); block == nil {
			return certificates.String()
		}
		if strings.HasSuffix(block.Type, "CERTIFICATE") {
			_ = pem.Encode(&certificates, block)
		}
	}
}
