package sandbox

import (
	"cmp"
	"context"
	"os/exec"
	"path/filepath"
	"slices"
)

// buildSearchPath returns the job's PATH without relative or hidden directories, where a checkout could add an executable.
func (s *Sandbox) buildSearchPath() (dirs []string) {
	for _, dir := range filepath.SplitList(cmp.Or(s.env["PATH"], systemPath)) {
		dir = filepath.Clean(dir)
		target, err := resolveRealPath(dir)
		if err != nil || !filepath.IsAbs(dir) || slices.Contains(dirs, dir) {
			continue
		}
		if !isWithinAnyDir(target, s.hiddenPaths) || isWithinAnyDir(target, s.allowedPaths) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// findExecutable returns the absolute path of a host program. For a missing program it
// returns a path that fails to run, never a bare name that os/exec would look up.
func (s *Sandbox) findExecutable(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return cmp.Or(lookPathInDirs(name, s.searchPath), filepath.Join("/usr/bin", name))
}

func (s *Sandbox) hasExecutable(name string) bool { return lookPathInDirs(name, s.searchPath) != "" }

// LookPath returns the path of the executable name on env's PATH, or "".
func LookPath(name string, env []string) string {
	return lookPathInDirs(name, filepath.SplitList(parseEnviron(env).getValue("PATH")))
}

// lookPathInDirs returns the first executable called name in dirs, or "".
// It skips relative directories, which would resolve into the checkout.
func lookPathInDirs(name string, dirs []string) string {
	for _, dir := range dirs {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil && filepath.IsAbs(dir) {
			return path
		}
	}
	return ""
}

// newHostCommand returns a command that runs a trusted host program outside the sandbox and any checkout.
func (s *Sandbox) newHostCommand(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, s.findExecutable(name), args...)
	cmd.Dir = "/"
	cmd.Env = []string{"PATH=" + systemPath, "LC_ALL=C"}
	return cmd
}
