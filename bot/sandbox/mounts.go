package sandbox

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// maxSymlinkDepth is the number of symlinks that Linux follows in one path.
const maxSymlinkDepth = 40

type mountKind int

const (
	mountReadOnly mountKind = iota // source, bound read-only at path
	mountSymlink                   // a symlink to source
	mountMaskDir                   // an empty tmpfs that hides a directory
	mountMaskFile                  // source, bound over a file to hide it
)

type mount struct {
	kind         mountKind
	path, source string
}

// listMountsForPath returns the mounts that make path resolve in the sandbox as it does
// on the host: each intermediate symlink, then the target.
func listMountsForPath(path string) ([]mount, error) {
	var mounts []mount
	resolved, rest := "/", path
	for rest != "" {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		next := filepath.Join(resolved, name)
		info, err := os.Lstat(next)
		if err != nil {
			return nil, err
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			resolved = next
			continue
		}
		target, err := os.Readlink(next)
		if err != nil || len(mounts) == maxSymlinkDepth {
			return nil, errors.Join(errors.New(path+" has too many levels of symbolic links"), err)
		}
		mounts = append(mounts, mount{mountSymlink, next, target})
		if rest = target + "/" + rest; filepath.IsAbs(target) {
			resolved = "/"
		}
	}
	return append(mounts, mount{mountReadOnly, resolved, resolved}), nil
}

// normalizeMounts sorts parents before children and drops redundant mounts.
// Of two mounts with the same path, the later takes precedence.
func normalizeMounts(mounts []mount) (needed []mount) {
	last := map[string]mount{}
	for _, m := range mounts {
		last[m.path] = m
	}
	for _, path := range slices.Sorted(maps.Keys(last)) {
		m := last[path]
		seen := isHostPathVisible(filepath.Dir(path), needed)
		switch {
		case m.kind == mountMaskDir || m.kind == mountMaskFile:
			if !seen {
				continue
			}
		case seen && (m.kind == mountSymlink || m.source == m.path):
			continue
		}
		needed = append(needed, m)
	}
	return needed
}

func isHostPathVisible(path string, normalized []mount) bool {
	for _, m := range slices.Backward(normalized) {
		if isWithinDir(path, m.path) {
			return m.kind == mountReadOnly
		}
	}
	return false
}

func buildMountArgs(normalized []mount) (args []string) {
	createdDirs := map[string]bool{"/": true, "/tmp": true, "/var/tmp": true}
	for i, m := range normalized {
		// Parent directories that bubblewrap creates implicitly are accessible only to root.
		if parent := filepath.Dir(m.path); !createdDirs[parent] && !isHostPathVisible(parent, normalized[:i]) {
			createdDirs[parent] = true
			args = append(args, "--dir", parent)
		}
		switch m.kind {
		case mountSymlink:
			args = append(args, "--symlink", m.source, m.path)
		case mountMaskDir:
			args = append(args, "--tmpfs", m.path)
		default:
			args = append(args, "--ro-bind", m.source, m.path)
		}
	}
	return args
}

func isWithinDir(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}

func isWithinAnyDir(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return isWithinDir(path, dir) })
}

func resolveRealPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

func pathExists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
