package agent

import (
	"context"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/afk/afk/bot/logexcerpt"
	"github.com/afk/afk/bot/sandbox"
)

const installTimeout = 10 * time.Minute

// An installedCLI is an agent CLI on this machine.
type installedCLI struct {
	path string
	root string // contains every file that the CLI needs
}

// A pinnedRelease is the npm package of a CLI for one platform.
type pinnedRelease struct {
	name, version string
	packageSpec   string // an npm package specifier
	integrity     string // as `npm view SPEC dist.integrity` prints it
	executable    string // relative to the package root
}

// getNPMPlatform returns this machine's platform in npm's notation, such as linux-x64.
func getNPMPlatform() string {
	return runtime.GOOS + "-" + strings.Replace(runtime.GOARCH, "amd64", "x64", 1)
}

func findOrInstallCLI(ctx context.Context, c Config, getRelease func(platform string) pinnedRelease) (installedCLI, error) {
	if c.ExecutablePath != "" {
		return findCustomCLI(c.ExecutablePath, c.Environ)
	}
	r := getRelease(getNPMPlatform())
	if r.integrity == "" {
		return installedCLI{}, fmt.Errorf("afk has no pinned %s for %s; set `agent-path` to your own build", r.name, getNPMPlatform())
	}
	if c.CacheDir == "" {
		return installedCLI{}, fmt.Errorf("there is no cache directory to install %s in; set $XDG_CACHE_HOME or $HOME", r.name)
	}
	root, err := filepath.Abs(filepath.Join(c.CacheDir, r.name+"-"+r.version+"-"+getNPMPlatform()))
	if err != nil {
		return installedCLI{}, err
	}
	cli := installedCLI{path: filepath.Join(root, r.executable), root: root}
	if cli.hasExecutable() {
		return cli, nil
	}
	if c.Log != nil {
		c.Log("Installing " + r.packageSpec)
	}
	if err := r.installPackage(ctx, cli, c.Environ); err != nil {
		return installedCLI{}, fmt.Errorf("could not install %s (set `agent-path` to use another build): %w", r.packageSpec, err)
	}
	return cli, nil
}

func (cli installedCLI) hasExecutable() bool {
	_, err := os.Stat(cli.path)
	return err == nil
}

// installPackage extracts to a staging directory and renames it to p.root, so that no job sees a partial install.
func (r pinnedRelease) installPackage(ctx context.Context, cli installedCLI, environ []string) error {
	ctx, cancel := context.WithTimeout(ctx, installTimeout)
	defer cancel()
	cache := filepath.Dir(cli.root)
	if err := os.MkdirAll(cache, 0o755); err != nil {
		return err
	}
	staging, err := os.MkdirTemp(cache, ".install-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(staging)

	tarball, err := r.downloadTarball(ctx, staging, environ)
	if err != nil {
		return err
	}
	if err := r.verifyIntegrity(tarball); err != nil {
		return err
	}
	if err := extractTarball(ctx, tarball, staging, environ); err != nil {
		return err
	}
	// The sandbox may run as another user, so grant read access regardless of the umask.
	unpacked := filepath.Join(staging, "package")
	if err := runTool(ctx, staging, environ, "chmod", "-R", "a+rX", unpacked); err != nil {
		return err
	}
	return cli.moveFromStaging(unpacked, staging)
}

func (cli installedCLI) moveFromStaging(unpacked, stagingDir string) error {
	if os.Rename(unpacked, cli.root) == nil || cli.hasExecutable() { // or another job installed it first
		return nil
	}
	// p.root exists without its executable, as a cache cleaner may leave it.
	_ = os.Rename(cli.root, filepath.Join(stagingDir, "broken"))
	if err := os.Rename(unpacked, cli.root); err != nil && !cli.hasExecutable() {
		return err
	}
	return nil
}

// downloadTarball uses npm, so that the user's mirror and its credentials apply. `npm pack`
// decompresses the whole package just to list it, so it runs only if the pinned
// hash is not in npm's cache: either the package or the cache layout differs.
func (r pinnedRelease) downloadTarball(ctx context.Context, dir string, environ []string) (tarball string, err error) {
	cache := filepath.Join(dir, "npm")
	npm := func(args ...string) error {
		// The prefix keeps npm from reading the .npmrc of a project around dir.
		return runTool(ctx, dir, environ, "npm", append(args, "--ignore-scripts", "--loglevel=error", "--logs-max=0", "--no-update-notifier",
			"--prefix", dir, "--cache", cache, "--fetch-retry-mintimeout=1000", "--fetch-retry-maxtimeout=5000")...)
	}
	if err := npm("cache", "add", r.packageSpec); err != nil {
		return "", err
	}
	if tarball, ok := r.findCachedTarball(cache); ok {
		return tarball, nil
	}
	if err := npm("pack", r.packageSpec, "--pack-destination", dir); err != nil {
		return "", err
	}
	names, _ := fs.Glob(os.DirFS(dir), "*.tgz") // the pattern is valid
	if len(names) == 0 {
		return "", errors.New("npm pack created no tarball")
	}
	return filepath.Join(dir, names[0]), nil
}

// findCachedTarball finds the tarball in an npm cache, which names files by their hash.
func (r pinnedRelease) findCachedTarball(cache string) (tarball string, ok bool) {
	hash, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(r.integrity, "sha512-"))
	if err != nil || len(hash) != sha512.Size {
		return "", false
	}
	tarball = filepath.Join(cache, fmt.Sprintf("_cacache/content-v2/sha512/%x/%x/%x", hash[:1], hash[1:2], hash[2:]))
	_, err = os.Stat(tarball)
	return tarball, err == nil
}

func (r pinnedRelease) verifyIntegrity(tarball string) error {
	f, err := os.Open(tarball)
	if err != nil {
		return err
	}
	defer f.Close()
	hash := sha512.New()
	if _, err := io.Copy(hash, f); err != nil {
		return err
	}
	if got := "sha512-" + base64.StdEncoding.EncodeToString(hash.Sum(nil)); got != r.integrity {
		return fmt.Errorf("the registry's package has the hash %s, not the pinned %s; check which registry npm uses", got, r.integrity)
	}
	return nil
}

// nodeExtractScript is `tar -xzf` for node, which is installed with npm and whose zlib is twice as fast as gzip or Go's.
const nodeExtractScript = `
const tar = require("child_process").spawn("tar", ["-xf", "-", "--no-same-owner"], { stdio: ["pipe", 1, 2] });
tar.on("exit", code => { process.exitCode = code === 0 ? 0 : 1; });
require("fs").createReadStream(process.argv[1], { highWaterMark: 1 << 20 })
	.pipe(require("zlib").createGunzip({ chunkSize: 1 << 20, readableHighWaterMark: 4 << 20 })).pipe(tar.stdin);`

func extractTarball(ctx context.Context, tarball, dir string, environ []string) error {
	if runTool(ctx, dir, environ, "node", "-e", nodeExtractScript, tarball) == nil {
		return nil
	}
	return runTool(ctx, dir, environ, "tar", "-xzf", tarball, "--no-same-owner")
}

func runTool(ctx context.Context, dir string, environ []string, name string, args ...string) error {
	path, err := lookPath(name, environ)
	if err != nil {
		return fmt.Errorf("%w; install it", err)
	}
	output := logexcerpt.NewWriter(maxErrorBytes)
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = dir, environ, output, output, time.Second
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w\n%s", name, errors.Join(err, ctx.Err()), strings.TrimSpace(output.String()))
	}
	return nil
}

// lookPath is exec.LookPath for the PATH in environ.
func lookPath(name string, environ []string) (string, error) {
	if strings.Contains(name, "/") {
		return exec.LookPath(name)
	}
	if path := sandbox.LookPath(name, environ); path != "" {
		return path, nil
	}
	return "", fmt.Errorf("%s is not on PATH", name)
}

// findCustomCLI resolves the CLI that `agent-path` names.
func findCustomCLI(name string, environ []string) (installedCLI, error) {
	path, err := lookPath(name, environ)
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return installedCLI{}, fmt.Errorf("`agent-path` must name the CLI's executable: %w", err)
	}
	return installedCLI{path: path, root: findPackageRoot(path)}, nil
}

// findPackageRoot returns the path to mount for a custom build: the package that
// contains the executable, or else only that file, since its directory may be
// the user's home.
func findPackageRoot(path string) string {
	const modules = "/node_modules/"
	if i := strings.Index(path, modules); i >= 0 {
		return path[:i+len(modules)-1]
	}
	packageDir := filepath.Dir(filepath.Dir(path))
	for _, s := range specs {
		if _, err := os.Stat(filepath.Join(packageDir, s.packageFile)); s.packageFile != "" && err == nil {
			return packageDir
		}
	}
	return path
}
