package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	nobodyID       = 65534
	installTimeout = 3 * time.Minute
	sandboxOffHint = "On a disposable machine with no secrets or sensitive data, you can set `sandbox: off`"
)

type launcher struct {
	name       string
	privileged bool // bubblewrap runs as root, and setpriv then drops to uid and gid
	sudo       bool
	uid, gid   int
}

// listLaunchers returns the launchers available to this user, in order of preference.
// Commands never run as root: even without capabilities, root owns the host's files.
func listLaunchers() []launcher {
	uid, gid := os.Getuid(), os.Getgid()
	if uid == 0 {
		return []launcher{{name: "started by root, run as nobody", privileged: true, uid: nobodyID, gid: nobodyID}}
	}
	return []launcher{
		{name: "unprivileged", uid: uid, gid: gid},
		{name: "started by sudo", privileged: true, sudo: true, uid: uid, gid: gid},
	}
}

// buildLaunchArgs returns the command that starts init in new namespaces with mounts.
// --die-with-parent tracks the parent thread, so a launching goroutine must not lock its OS thread.
func (s *Sandbox) buildLaunchArgs(prefix, mounts []string) (args []string) {
	l := s.launcher
	uid, gid := strconv.Itoa(l.uid), strconv.Itoa(l.gid)
	if l.sudo {
		args = []string{"sudo", "-n"}
	}
	args = slices.Concat(args, prefix, []string{
		s.findExecutable("bwrap"), "--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try",
		"--hostname", hostname, "--die-with-parent", "--new-session", "--as-pid-1", "--cap-drop", "ALL",
		"--proc", "/proc", "--dev", "/dev",
		"--perms", "1777", "--tmpfs", "/dev/shm", "--perms", "1777", "--tmpfs", "/tmp", "--dir", "/var", "--perms", "1777", "--tmpfs", "/var/tmp",
	}, mounts, []string{"--remount-ro", "/", "--chdir", "/"})
	if !l.privileged {
		return append(args, "--unshare-user", "--uid", uid, "--gid", gid, sandboxExecutablePath, initArg)
	}
	return append(args, "--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID", "--cap-add", "CAP_SETPCAP",
		s.findExecutable("setpriv"), "--reuid", uid, "--regid", gid, "--clear-groups", "--inh-caps=-all", "--bounding-set=-all", "--no-new-privs",
		sandboxExecutablePath, initArg)
}

func (s *Sandbox) setUpIsolation(ctx context.Context) error {
	if runtime.GOOS != "linux" {
		return errors.New("the sandbox needs Linux. Run afk on a Linux runner in GitHub Actions (`afk init`), or in a Linux virtual machine. " +
			"`--sandbox off` runs it here, but the agent can then read and change all that you can, your credentials included")
	}
	candidates := listLaunchers()
	if err := s.planMounts(candidates[0].uid, candidates[0].gid); err != nil {
		return err
	}
	if !s.hasExecutable("bwrap") {
		if err := s.installBubblewrap(ctx); err != nil {
			return fmt.Errorf("the sandbox needs bubblewrap, which afk could not install (%w). Install the package `bubblewrap` before afk runs. %s", err, sandboxOffHint)
		}
	}
	var failures []string
	for _, s.launcher = range candidates {
		err := s.tryLaunch(ctx)
		if err == nil || ctx.Err() != nil {
			return err
		}
		if errors.Is(err, errBubblewrapTooOld) {
			return fmt.Errorf("%w. Upgrade it, or use a newer runner. %s", err, sandboxOffHint)
		}
		failures = append(failures, fmt.Sprintf("%s: %v", s.launcher.name, err))
	}
	return fmt.Errorf("the sandbox cannot start here (%s). Run the job on the runner itself, not in a container; "+
		"or give the container `--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined`, "+
		"and if it runs as root `--cap-add SYS_ADMIN --cap-add NET_ADMIN`; "+
		"or allow this user unprivileged user namespaces, or sudo without a password. %s", strings.Join(failures, "; "), sandboxOffHint)
}

// tryLaunch checks that the current launcher can start init.
func (s *Sandbox) tryLaunch(ctx context.Context) error {
	inst, err := s.NewInstance(InstanceSpec{})
	if err != nil {
		return err
	}
	p, err := inst.launchInit(ctx, true, nil)
	if err == nil {
		p.killAndWait()
	}
	return errors.Join(err, inst.Remove())
}

// bubblewrapInstallers first try without refreshing the package lists, which saves many seconds.
var bubblewrapInstallers = []struct{ program, script string }{
	{"apt-get", `i() { DEBIAN_FRONTEND=noninteractive "$0" install -qy --no-install-recommends -o DPkg::Lock::Timeout=60 bubblewrap; }; i || { "$0" update -q; i; }`},
	{"dnf", `"$0" install -qy bubblewrap`},
	{"yum", `"$0" install -qy bubblewrap`},
	{"zypper", `"$0" --non-interactive install bubblewrap`},
	{"apk", `"$0" add --no-cache bubblewrap setpriv`},
}

func (s *Sandbox) installBubblewrap(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, installTimeout)
	defer cancel()
	for _, installer := range bubblewrapInstallers {
		if !s.hasExecutable(installer.program) {
			continue
		}
		s.cfg.Log("Installing bubblewrap with " + installer.program + ".")
		args := []string{"/bin/sh", "-c", installer.script, s.findExecutable(installer.program)}
		if os.Getuid() != 0 {
			args = slices.Insert(args, 0, "sudo", "-n")
		}
		var stderr truncatedOutput
		cmd := s.newHostCommand(ctx, args[0], args[1:]...)
		cmd.Env, cmd.Stderr, cmd.WaitDelay = append(cmd.Env, s.env.listMatching(proxyVariables)...), &stderr, time.Second
		if err := cmd.Run(); err != nil {
			return fmt.Errorf("%w: %s", err, &stderr)
		}
		return nil
	}
	return errors.New("no supported package manager is on PATH")
}
