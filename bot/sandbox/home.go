package sandbox

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
)

// homeLayer is an immutable snapshot of HOME, used as a lower overlay layer.
type homeLayer struct {
	name     string
	refCount atomic.Int32
}

func (inst *Instance) inheritHome(from *Instance) error {
	from.mu.Lock()
	defer from.mu.Unlock()
	if from.runningCount > 0 {
		return errors.New("cannot copy HOME while a command is running in the source instance")
	}
	entries, err := os.ReadDir(from.getHostPath("home"))
	switch {
	case err != nil:
		return err
	case len(entries) == 0:
	case inst.sandbox.supportsOverlay():
		if err := from.freezeHome(); err != nil {
			return err
		}
	default:
		return inst.copyHome(from)
	}
	inst.homeLayers = slices.Clone(from.homeLayers)
	for _, l := range inst.homeLayers {
		l.refCount.Add(1)
	}
	return nil
}

// freezeHome converts the writable HOME into a homeLayer, so that later writes are not shared.
func (inst *Instance) freezeHome() error {
	s := inst.sandbox
	l := &homeLayer{name: s.generateDirName("layer")}
	if err := os.Rename(inst.getHostPath("home"), s.getHostPath(l.name)); err != nil {
		return err
	}
	l.refCount.Add(1)
	inst.homeLayers = slices.Insert(inst.homeLayers, 0, l)
	return s.createSandboxUserDir(inst.getHostPath("home"))
}

func (inst *Instance) copyHome(from *Instance) error {
	source := from.getHostPath("home")
	if !inst.sandbox.cfg.Disabled {
		originalMounts := inst.mounts
		defer func() { inst.mounts = originalMounts }()
		inst.mounts = append(slices.Clip(originalMounts), mount{kind: mountReadOnly, path: sandboxSourceHomeDir, source: source})
		source = sandboxSourceHomeDir
	}
	clone := "--reflink=auto"
	if runtime.GOOS == "darwin" {
		clone = "-c"
	}
	return inst.runChecked(inst.sandbox.lifetimeCtx, Command{Args: []string{"cp", "-af", clone, source + "/.", inst.HomeDir()}})
}

// overlayScript mounts HOME and then execs bubblewrap. The bubblewrap version
// in Ubuntu 24.04 has no overlay support of its own.
const overlayScript = `mount -n -c -t overlay -o "$1" overlay "$2" && shift 2 && exec "$@"`

// prepareOverlay returns the command prefix that mounts layers before bubblewrap
// starts, and the host directory to bind as HOME.
func (inst *Instance) prepareOverlay(layers []*homeLayer) (prefix []string, home string, err error) {
	if len(layers) == 0 {
		return nil, inst.getHostPath("home"), nil
	}
	s := inst.sandbox
	// The paths are relative, because a comma or colon in them would break the mount options.
	workDir, merged := inst.name+"/"+s.generateDirName("scratch"), inst.name+"/tmp"
	if err := os.Mkdir(s.getHostPath(workDir), 0o700); err != nil {
		return nil, "", err
	}
	var lower []string
	for _, l := range layers {
		lower = append(lower, l.name)
	}
	// Without volatile, every unmount would sync the whole file system.
	options := fmt.Sprintf("lowerdir=%s,upperdir=%s/home,workdir=%s,index=off,volatile", strings.Join(lower, ":"), inst.name, workDir)
	prefix = []string{s.findExecutable("unshare"), "--mount"}
	if s.launcher.privileged {
		options += ",redirect_dir=on"
	} else {
		prefix = append(prefix, "--map-root-user")
		options += ",userxattr"
	}
	return append(prefix, "/bin/sh", "-c", overlayScript, "sh", options, merged), s.getHostPath(merged), nil
}

// probeOverlay reports whether overlay mounts work. Old kernels and some file systems do not support them.
func (s *Sandbox) probeOverlay() bool {
	if s.cfg.Disabled {
		return false
	}
	inst, err := s.NewInstance(InstanceSpec{})
	if err != nil {
		return false
	}
	defer inst.Remove() //nolint:errcheck // Close tries again.
	if err = inst.freezeHome(); err == nil {
		err = inst.runChecked(s.lifetimeCtx, Command{Args: []string{"mkdir", inst.HomeDir() + "/probe"}})
	}
	return err == nil
}
