package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/afk/afk/bot/service"
)

// Paths and ports in the sandbox. They are identical in every instance, so caches keyed by path stay valid.
const (
	sandboxRootDir        = "/afk"
	sandboxBinDir         = sandboxRootDir + "/bin"
	sandboxExecutablePath = sandboxBinDir + "/afk"
	sandboxSourceHomeDir  = sandboxRootDir + "/from"

	proxyPort = 28417
	modelPort = 28418
)

// InstanceSpec configures a new Instance.
type InstanceSpec struct {
	HomeFrom      *Instance // HOME starts as a private copy of this instance's HOME; the instance must be idle
	ReadOnlyPaths []string  // host paths, mounted read-only at the same path
	// Services run during each command that has network access. Their data persists in this instance only.
	Services []service.Service
}

// Instance is a private set of directories that persists across commands.
// Its files are untrusted: access them only through Run.
type Instance struct {
	sandbox                *Sandbox
	name                   string
	mounts, internalMounts []mount        // for repository commands and internal commands, respectively
	modelListener          *modelListener // set only when the sandbox is disabled
	services               []service.Service

	mu           sync.Mutex
	runningCount int
	homeLayers   []*homeLayer // lower overlay layers of HOME, topmost first
}

// NewInstance creates an instance with an empty working directory.
func (s *Sandbox) NewInstance(spec InstanceSpec) (inst *Instance, err error) {
	inst = &Instance{sandbox: s, name: s.generateDirName("inst"), services: spec.Services}
	if err = inst.createResources(); err == nil {
		err = inst.applySpec(spec)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot create a sandbox instance: %w", err), inst.Remove())
	}
	return inst, nil
}

func (inst *Instance) createResources() (err error) {
	s := inst.sandbox
	if err := os.Mkdir(inst.getHostPath(""), 0o700); err != nil {
		return err
	}
	for _, dir := range []string{"work", "home", "keep", "tmp", "services"} {
		if err := s.createSandboxUserDir(inst.getHostPath(dir)); err != nil {
			return err
		}
	}
	if s.cfg.Disabled {
		inst.modelListener, err = openModelListener()
	} else {
		inst.internalMounts, err = s.buildInstanceMounts(s.cfg.SharedPaths)
	}
	return err
}

func (inst *Instance) applySpec(spec InstanceSpec) (err error) {
	s := inst.sandbox
	inst.mounts = inst.internalMounts
	if !s.cfg.Disabled && len(spec.ReadOnlyPaths) > 0 {
		inst.mounts, err = s.buildInstanceMounts(slices.Concat(spec.ReadOnlyPaths, s.cfg.SharedPaths))
	}
	if err != nil || spec.HomeFrom == nil {
		return err
	}
	return inst.inheritHome(spec.HomeFrom)
}

func (s *Sandbox) createSandboxUserDir(path string) error {
	if err := os.Mkdir(path, 0o755); err != nil || s.cfg.Disabled || s.launcher.uid == os.Getuid() {
		return err
	}
	return os.Chown(path, s.launcher.uid, s.launcher.gid)
}

// WorkDir returns the working directory of commands, as a sandbox path.
func (inst *Instance) WorkDir() string { return inst.getSandboxPath("work") }

// HomeDir returns HOME, as a sandbox path.
func (inst *Instance) HomeDir() string { return inst.getSandboxPath("home") }

// StateDir returns a directory that is mounted only for internal commands.
func (inst *Instance) StateDir() string { return inst.getSandboxPath("keep") }

// ModelURL returns the base URL, without /v1, at which Command.Model is served.
func (inst *Instance) ModelURL() string {
	if inst.modelListener != nil {
		return inst.modelListener.getURL()
	}
	return fmt.Sprintf("http://127.0.0.1:%d", modelPort)
}

func (inst *Instance) getSandboxPath(dir string) string {
	if inst.sandbox.cfg.Disabled {
		return inst.getHostPath(dir)
	}
	return filepath.Join(sandboxRootDir, dir)
}

func (inst *Instance) getHostPath(dir string) string { return inst.sandbox.getHostPath(inst.name, dir) }

// Remove deletes the instance. Instances that inherited its HOME are unaffected.
func (inst *Instance) Remove() error {
	inst.mu.Lock()
	defer inst.mu.Unlock()
	if inst.runningCount > 0 {
		return errors.New("cannot remove a sandbox instance while a command is running in it")
	}
	if inst.modelListener != nil {
		inst.modelListener.closeListener()
	}
	unused := []string{inst.getHostPath("")}
	for _, l := range inst.homeLayers {
		if l.refCount.Add(-1) == 0 {
			unused = append(unused, inst.sandbox.getHostPath(l.name))
		}
	}
	inst.homeLayers = nil
	return inst.sandbox.removeAll(unused...)
}

// removeAll deletes paths recursively, regardless of permissions and without following symlinks.
func (s *Sandbox) removeAll(paths ...string) (err error) {
	for _, path := range paths {
		if removeTree(path) == nil {
			continue
		}
		_ = s.newHostCommand(context.Background(), "chmod", "-R", "u+rwx", path).Run()
		if os.RemoveAll(path) != nil && s.launcher.sudo {
			// An overlay mount leaves a few root-owned files.
			_ = s.newHostCommand(context.Background(), "sudo", "-n", "rm", "-rf", "--", path).Run()
		}
		err = errors.Join(err, os.RemoveAll(path))
	}
	return err
}

// removeTree is a concurrent os.RemoveAll: deleting a large checkout sequentially is I/O-bound.
func removeTree(path string) error {
	var group errgroup.Group
	group.SetLimit(16)
	for _, dir := range listParallelSubtrees(path) {
		group.Go(func() error { return os.RemoveAll(dir) })
	}
	_ = group.Wait() // the final RemoveAll reports any remaining error
	return os.RemoveAll(path)
}

// listParallelSubtrees returns the shallowest level of directories under root that has at least minDirCount. It does not follow symlinks.
func listParallelSubtrees(root string) []string {
	const minDirCount, maxDepth = 64, 8
	if info, err := os.Lstat(root); err != nil || !info.IsDir() {
		return nil
	}
	level := []string{root}
	for depth := 0; depth < maxDepth && len(level) < minDirCount; depth++ {
		var children []string
		for _, dir := range level {
			entries, _ := os.ReadDir(dir) // the final RemoveAll handles unreadable directories
			for _, entry := range entries {
				if entry.IsDir() {
					children = append(children, filepath.Join(dir, entry.Name()))
				}
			}
		}
		level = children
	}
	return level
}
