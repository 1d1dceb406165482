package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/afk/afk/bot/ecosystem"
	"github.com/afk/afk/bot/sandbox/shims"
)

// systemPaths are the host paths mounted for every command. /etc is allow-listed,
// because it also contains package manager and git credentials.
var systemPaths = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store",
	"/etc/alternatives", "/etc/ld.so.cache", "/etc/ld-musl-*", "/etc/localtime", "/etc/os-release", "/etc/debian_version",
	"/etc/protocols", "/etc/services", "/etc/mime.types", "/etc/fonts",
	"/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/ssl/openssl.cnf", "/etc/ca-certificates/extracted",
	"/etc/pki/tls/certs", "/etc/pki/tls/cert.pem", "/etc/pki/ca-trust", "/etc/crypto-policies",
}

func (s *Sandbox) resolveConfigPaths() error {
	s.hostHomeDir, _ = resolveRealPath(filepath.Join("/", s.env["HOME"]))
	s.hiddenPaths = []string{s.cfg.Dir}
	for _, path := range s.cfg.HiddenPaths {
		target, _ := resolveRealPath(path)
		s.hiddenPaths = append(s.hiddenPaths, cmp.Or(target, filepath.Clean(path)))
	}
	for _, value := range s.cfg.AllowPaths {
		target, err := resolveRealPath(s.expandHome(value))
		switch {
		case !filepath.IsAbs(s.expandHome(value)):
			return fmt.Errorf("allow-paths: %s is not an absolute path", value)
		case err != nil:
			return fmt.Errorf("allow-paths: %w; create it before afk runs, or remove it from the list", err)
		case s.isUnsafeToMount(target), slices.Contains(s.hiddenPaths, target), isWithinDir(target, s.cfg.Dir):
			return fmt.Errorf("allow-paths: %s would expose the job's credentials; list only the subdirectory that is needed", value)
		}
		s.allowedPaths = append(s.allowedPaths, target)
	}
	s.searchPath = s.buildSearchPath()
	s.shims = shims.Detect(s.env, s.searchPath)
	return nil
}

func (s *Sandbox) expandHome(path string) string {
	for _, home := range []string{"~", "$HOME", "${HOME}"} {
		if isWithinDir(path, home) {
			return s.env["HOME"] + path[len(home):]
		}
	}
	return path
}

// isUnsafeToMount reports whether dir contains the host's HOME, sockets or secrets,
// or is a path that the sandbox itself provides.
func (s *Sandbox) isUnsafeToMount(dir string) bool {
	return isWithinDir(s.hostHomeDir, dir) || filepath.Dir(dir) == "/home" || isWithinAnyDir(dir, []string{"/proc", "/dev", sandboxRootDir}) ||
		slices.Contains([]string{"/", "/etc", "/home", "/root", "/run", "/tmp", "/var", "/var/tmp", "/var/lib"}, dir)
}

func (s *Sandbox) planMounts(uid, gid int) error {
	var mounts []mount
	for _, pattern := range ecosystem.CollectField(func(e ecosystem.Ecosystem) []string { return e.SystemPaths }, systemPaths...) {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			found, _ := listMountsForPath(path)
			mounts = append(mounts, found...)
		}
	}
	mounts = append(mounts, s.listToolchainMounts(normalizeMounts(mounts))...)
	for _, path := range s.cfg.AllowPaths {
		found, _ := listMountsForPath(s.expandHome(path))
		mounts = append(mounts, found...)
	}
	s.maskedPaths = append([]string{s.hostHomeDir}, s.hiddenPaths...)
	for _, path := range s.shims.MaskedPaths {
		if target, err := resolveRealPath(path); err == nil {
			s.maskedPaths = append(s.maskedPaths, target)
		}
	}
	searched := map[string]bool{}
	for _, m := range mounts {
		if m.kind == mountReadOnly && !searched[m.path] {
			searched[m.path] = true
			s.maskedPaths = append(s.maskedPaths, findCredentialFiles(m.path)...)
		}
	}
	generated, err := s.writeSystemFiles(uid, gid)
	s.hostMounts = normalizeMounts(mounts)
	certificates, certErr := s.copyCertificates()
	s.mounts = slices.Concat(mounts, generated, certificates)
	return errors.Join(err, certErr)
}

func (s *Sandbox) buildMaskMounts(paths []string) (masks []mount) {
	for _, path := range paths {
		info, err := os.Stat(path)
		switch {
		case err != nil, path == "/", slices.Contains(s.allowedPaths, path):
		case path == "/etc/maven/settings.xml": // writeSystemFiles replaces it
		case info.IsDir():
			masks = append(masks, mount{kind: mountMaskDir, path: path})
		case strings.HasSuffix(path, ".xml"):
			masks = append(masks, mount{mountMaskFile, path, s.getHostPath("settings.xml")})
		default:
			masks = append(masks, mount{mountMaskFile, path, s.getHostPath("empty")})
		}
	}
	return masks
}

// writeSystemFiles generates the sandbox's /etc files and mask files, and returns the mounts for /etc and afk's binary.
func (s *Sandbox) writeSystemFiles(uid, gid int) ([]mount, error) {
	self, err := s.prepareExecutable(uid)
	mounts := []mount{{mountReadOnly, sandboxExecutablePath, self}}
	for path, text := range map[string]string{
		"/etc/passwd": fmt.Sprintf("root:x:0:0::/root:/bin/sh\n%s:x:%d:%d:afk:%s/home:%s\n", userName, uid, gid, sandboxRootDir, findShell()),
		"/etc/group":  fmt.Sprintf("root:x:0:\n%s:x:%d:\n", userName, gid),
		"/etc/hosts":  "127.0.0.1 localhost " + hostname + "\n::1 localhost\n",
	} {
		source := s.getHostPath(filepath.Base(path))
		mounts = append(mounts, mount{mountReadOnly, path, source})
		err = errors.Join(err, writeFileWithMode(source, strings.NewReader(text), 0o644))
	}
	if pathExists("/etc/maven") { // Debian's Maven links to this file.
		mounts = append(mounts, mount{mountReadOnly, "/etc/maven/settings.xml", s.getHostPath("settings.xml")})
	}
	return mounts, errors.Join(err,
		writeFileWithMode(s.getHostPath("empty"), strings.NewReader(""), 0o644),
		writeFileWithMode(s.getHostPath("settings.xml"), strings.NewReader("<settings/>\n"), 0o644))
}

// prepareExecutable returns the path of afk's binary, or of a copy if uid cannot execute the original.
func (s *Sandbox) prepareExecutable(uid int) (string, error) {
	info, err := os.Stat(s.cfg.ExecutablePath)
	if err != nil || uid == os.Getuid() || info.Mode()&0o005 == 0o005 {
		return s.cfg.ExecutablePath, err
	}
	f, err := os.Open(s.cfg.ExecutablePath)
	if err != nil {
		return "", err
	}
	defer f.Close()
	return s.getHostPath("afk"), writeFileWithMode(s.getHostPath("afk"), f, 0o755)
}

// writeFileWithMode writes content to path and sets mode regardless of the umask.
func writeFileWithMode(path string, content io.Reader, mode os.FileMode) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	return errors.Join(err, f.Chmod(mode), f.Close())
}

func (s *Sandbox) buildInstanceMounts(paths []string) ([]mount, error) {
	var mounts []mount
	for _, path := range paths {
		found, err := listMountsForPath(path)
		if err != nil || !filepath.IsAbs(path) {
			return nil, errors.Join(fmt.Errorf("%s is not the absolute path of a file", path), err)
		}
		if target := found[len(found)-1].path; s.isUnsafeToMount(target) || slices.Contains(s.hiddenPaths, target) {
			return nil, fmt.Errorf("%s would expose the job's credentials; use a subdirectory", path)
		}
		mounts = append(mounts, found...)
	}
	return normalizeMounts(slices.Concat(mounts, s.mounts, s.buildMaskMounts(s.maskedPaths))), nil
}
