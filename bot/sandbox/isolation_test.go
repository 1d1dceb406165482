package sandbox

import (
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

func TestRunOmitsCredentialsFromEnvironment(t *testing.T) {
	forEachSandboxMode(t, func(t *testing.T, cfg Config) {
		cfg.Environ = []string{"LANG=en_GB.UTF-8", "TEAM_A=a", "WANTED=b", "GOPROXY=https://user:" + dummySecret + "@mirror.test/go"}
		for name := range strings.FieldsSeq("GITHUB_TOKEN ANTHROPIC_API_KEY INPUT_APP-PRIVATE-KEY NPM_CONFIG__AUTH CARGO_REGISTRY_TOKEN GOOGLE_CREDENTIALS") {
			cfg.Environ = append(cfg.Environ, name+"="+dummySecret)
		}
		cfg.PassEnv = []string{"WANTED", "TEAM_*"}
		inst, c := newInstanceWithConfig(t, cfg), Command{Env: []string{"OWN=c"}, Network: NetworkAllowlist}
		assertScriptOutput(t, inst, c, `env | grep planted; echo $LANG $TEAM_A $WANTED $OWN $GOPROXY`, "en_GB.UTF-8 a b c https://mirror.test/go")
		assertScriptOutput(t, inst, c, `echo $HOME $PWD`, inst.HomeDir()+" "+inst.WorkDir())
	})
}

func TestRunHidesHostFiles(t *testing.T) {
	job := writeFiles(t, createPublicDir(t), map[string]string{"home/.ssh/id": dummySecret, "work/.git/config": dummySecret, "temp/env": dummySecret})
	inst := newInstanceWithConfig(t, Config{Environ: []string{"HOME=" + job + "/home"}})
	assertScriptOutput(t, inst, Command{}, `for f in `+job+` /etc/shadow /etc/sudoers /etc/gitconfig /etc/ssl/private /run /sys; do test -e $f && echo $f; done`, "")
}

func TestRunHidesHostProcessesAndSockets(t *testing.T) {
	other := exec.Command("sleep", "31536001")
	requireNoError(t, other.Start())
	defer func() { _ = other.Process.Kill(); _ = other.Wait() }()
	inst := newInstanceWithConfig(t, Config{})
	assertScriptOutput(t, inst, Command{}, `grep -l '3153600[1]' /proc/[0-9]*/cmdline`, "")
	for _, name := range []string{createPublicDir(t) + "/s", fmt.Sprint("@afk-test-", os.Getpid())} {
		l, err := net.Listen("unix", name)
		requireNoError(t, err)
		assertScriptOutput(t, inst, Command{}, "afk dial "+name, "unreachable")
		l.Close()
	}
}

func TestRunDropsPrivileges(t *testing.T) {
	inst := newInstanceWithConfig(t, Config{})
	assertScriptOutput(t, inst, Command{}, `id -un; grep -E '^(Cap...|NoNewPrivs):' /proc/self/status | tr -d '0\t'`, "afk CapInh: CapPrm: CapEff: CapBnd: CapAmb: NoNewPrivs:1")
	assertScriptOutput(t, inst, Command{}, `for d in / /usr /etc /afk /afk/bin /tmp /var/tmp /dev/shm ~ .; do touch $d/probe 2>/dev/null && echo $d; done`,
		"/tmp /var/tmp /dev/shm /afk/home .")
}

func TestRunClosesInheritedFileDescriptors(t *testing.T) {
	// Without O_CLOEXEC, this simulates a descriptor leaked by afk's parent.
	fd, err := syscall.Open(writeFiles(t, createPublicDir(t), map[string]string{"f": dummySecret})+"/f", syscall.O_RDONLY, 0)
	requireNoError(t, err)
	defer syscall.Close(fd)
	assertScriptOutput(t, newInstanceWithConfig(t, Config{}), Command{}, `ls /proc/$$/fd`, "0 1 2")
}

func TestInitIgnoresSignalsAndHidesEnvironment(t *testing.T) {
	assertScriptOutput(t, newInstanceWithConfig(t, Config{}), Command{},
		`for s in STOP KILL TERM INT QUIT SEGV ABRT TSTP; do kill -$s 1; done; sleep 0.1; cat /proc/1/environ >/dev/null 2>&1 || echo hidden`, "hidden")
}

func TestToolchainMountsMaskCredentials(t *testing.T) {
	home := createPublicDir(t)
	writeFiles(t, home, map[string]string{
		".ssh/id": dummySecret, "notes": dummySecret, "bin/own": "#!/bin/sh\necho own", "bin/peek": "-> ../notes.txt",
		".cargo/bin/rustc": "#!/bin/sh\ncat $RUSTUP_HOME/version", ".rustup/version": "rust ", ".cargo/credentials.toml": dummySecret, ".cargo/config.toml": dummySecret,
		".local/bin/poetry": "-> ../share/pipx/poetry/bin/poetry", ".local/include/a.h": "", ".local/share/keyrings/login": dummySecret,
		".local/share/pipx/poetry/bin/poetry": "#!" + home + "/.local/share/pipx/poetry/bin/python\n", ".local/share/pipx/poetry/pyvenv.cfg": "",
		".local/share/pipx/poetry/bin/python": "-> " + home + "/py/bin/python", ".local/share/pipx/poetry/pip.conf": dummySecret,
		"py/bin/python": "#!/bin/sh\ncat " + home + "/py/lib/version", "py/lib/version": "python ", "py/secrets": dummySecret,
		"nvm/current": "-> v22", "nvm/v22/bin/tsc": "-> ../lib/node_modules/tsc/cli", "nvm/v22/include/node.h": "", "nvm/v22/etc/npmrc": dummySecret,
		"nvm/v22/lib/node_modules/tsc/cli": "#!/bin/sh\necho tsc", "nvm/v22/lib/node_modules/npm/npmrc": dummySecret, "nvm/v22/temp/env": dummySecret,
		"maven/bin/mvn": "#!/bin/sh\ncat " + home + "/maven/conf/settings.xml", "maven/boot/x": "", "maven/conf/settings.xml": dummySecret,
		"work/bin/evil": "#!/bin/sh\necho " + dummySecret,
	})
	requireNoError(t, os.WriteFile(home+"/notes.txt", []byte(dummySecret), 0o644))
	path := createToolsDir(t) + ":.:"
	for dir := range strings.FieldsSeq(". bin .cargo/bin .local/bin nvm/current/bin maven/bin work/bin missing") {
		path += ":" + home + "/" + dir
	}
	inst := newInstanceWithConfig(t, Config{Environ: []string{"HOME=" + home, "PATH=" + path}, HiddenPaths: []string{home + "/work", home + "/nvm/current/temp"}})
	assertScriptOutput(t, inst, Command{}, `own; rustc; poetry; tsc; mvn`, "own rust python tsc <settings/>")
	assertScriptOutput(t, inst, Command{}, `grep -Rls planted `+home+`; touch `+home+`/bin/x 2>/dev/null && echo writable`, "")
}

func TestAllowPathsDoesNotExposeHiddenPaths(t *testing.T) {
	runner := writeFiles(t, createPublicDir(t), map[string]string{
		"data": "data ", "work/.git/config": dummySecret, "temp/git-credentials.config": dummySecret, "temp/afk/objects": "objects ", "temp/fixtures/f": "fixture",
	})
	s := openSandbox(t, Config{AllowPaths: []string{runner, runner + "/temp/fixtures"}, HiddenPaths: []string{runner + "/work", runner + "/temp", runner + "/later"}})
	writeFiles(t, runner, map[string]string{"later": dummySecret})
	inst := newInstance(t, s, InstanceSpec{ReadOnlyPaths: []string{runner + "/temp/afk"}})
	assertScriptOutput(t, inst, Command{}, `cd `+runner+`; grep -rl planted .; cat data temp/afk/objects temp/fixtures/f; touch temp/afk/x 2>/dev/null && echo writable`, "data objects fixture")
}

func TestCopyCertificatesOmitsPrivateKeys(t *testing.T) {
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: []byte("public")}))
	temp := writeFiles(t, createPublicDir(t), map[string]string{"ca.pem": string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: []byte(dummySecret)})) + certificate})
	inst := newInstanceWithConfig(t, Config{Environ: []string{"NODE_EXTRA_CA_CERTS=" + temp + "/ca.pem"}, HiddenPaths: []string{temp}})
	assertScriptOutput(t, inst, Command{}, `cat $NODE_EXTRA_CA_CERTS`, strings.Join(strings.Fields(certificate), " "))
}

func TestExposeCAFileCopiesOnlyUnmountedFiles(t *testing.T) {
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: []byte("public")}))
	mountedDir, home := writeFiles(t, createPublicDir(t), map[string]string{"ca.pem": certificate}), createPublicDir(t)
	writeFiles(t, home, map[string]string{"ca.pem": certificate, ".npmrc": "cafile=" + home + "/ca.pem", ".pip/pip.conf": "[global]\ncert=" + mountedDir + "/ca.pem"})
	inst := newInstanceWithConfig(t, Config{Environ: []string{"HOME=" + home}, AllowPaths: []string{mountedDir}})
	assertScriptOutput(t, inst, Command{Network: NetworkAllowlist}, "cd; grep -h 'cafile\\|cert' .npmrc .config/pip/pip.conf; ls .config/afk",
		"cafile=${HOME}/.config/afk/npm.pem cert = "+mountedDir+"/ca.pem npm.pem")
}

func TestOpenReportsInvalidConfig(t *testing.T) {
	home := createPublicDir(t)
	broken := writeFiles(t, createPublicDir(t), map[string]string{"bwrap": "#!/bin/sh\necho no namespaces >&2; exit 1", "sudo": "#!/bin/sh\necho no namespaces >&2; exit 1"})
	old := writeFiles(t, createPublicDir(t), map[string]string{"bwrap": "#!/bin/sh\necho bwrap: Unknown option --perms >&2; exit 1"})
	for expected, cfg := range map[string]Config{
		"needs bubblewrap 0.5 or later":          {Environ: []string{"PATH=" + old}},
		`allow-hosts: "a b" is not a valid host`: {AllowHosts: []string{"a b"}},
		"allow-ports: 80 cannot be bridged":      {AllowPorts: []int{80}},
		"services: entry 1 must be a port":       {Services: []string{"redis:8"}},
		"port 6379 is also in `allow-ports`":     {Services: []string{"6379: redis-server"}, AllowPorts: []int{6379}},
		"pass-env: takes only the names":         {PassEnv: []string{"A=" + dummySecret}},
		"allow-paths: data is not an absolu":     {AllowPaths: []string{"data"}},
		"create it before afk runs":              {AllowPaths: []string{home + "/missing"}},
		"allow-paths: ~ would expose":            {AllowPaths: []string{"~"}, Environ: []string{"HOME=" + home}},
		"Install the package `bubblewrap`":       {Environ: []string{"PATH=" + home}},
		"no namespaces). Run the job on":         {Environ: []string{"PATH=" + broken}},
	} {
		cfg = applyTestDefaults(t, cfg)
		s, err := Open(t.Context(), cfg)
		remaining, _ := os.ReadDir(cfg.Dir)
		if s != nil || !strings.Contains(fmt.Sprint(err), expected) || strings.Contains(fmt.Sprint(err), dummySecret) || len(remaining) > 0 {
			t.Errorf("Open() = %v, leaving %v; expected an error containing %q and no files", err, remaining, expected)
		}
	}
}

func TestOpenInstallsBubblewrap(t *testing.T) {
	tools := createToolsDir(t)
	requireNoError(t, os.Rename(tools+"/bwrap", tools+"/packaged"))
	writeFiles(t, tools, map[string]string{
		"sudo":    "#!/bin/sh\nshift; exec \"$@\"",
		"apt-get": "#!/bin/sh\ncd " + tools + "\ncase \"$*\" in update*) touch lists;; install*bubblewrap) test -e lists && mv packaged bwrap;; esac",
	})
	var logged string
	s := openSandbox(t, Config{Environ: []string{"PATH=" + tools}, Log: func(line string) { logged += line }})
	if !strings.Contains(logged, "Installing bubblewrap") || !strings.HasPrefix(s.Describe(), "bubblewrap") {
		t.Errorf("log = %q, Describe() = %q; expected bubblewrap to be installed and used", logged, s.Describe())
	}
}
