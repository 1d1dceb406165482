package sandbox

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/afk/afk/internal/testenv"
)

// assertOfflineCheckAfterSetup runs setup against the real registries, then runs check
// offline on a new copy of the project, in an instance that inherits the caches.
func assertOfflineCheckAfterSetup(t *testing.T, path string, files map[string]string, setup, check, expected string) {
	project := writeFiles(t, createPublicDir(t), files)
	s := openSandbox(t, Config{Environ: append(os.Environ(), "PATH="+path), PublicRepository: true})
	first := newInstance(t, s, InstanceSpec{ReadOnlyPaths: []string{project}})
	checkout := "cp -R " + project + "/. . && "
	if out, result := runScript(t, first, Command{Network: NetworkAllowlist}, checkout+setup); result.ExitCode != 0 || len(result.BlockedHosts) > 0 {
		t.Fatalf("setup result = %+v; expected exit code 0 and no blocked hosts:\n%s", result, out)
	}
	requireNoError(t, first.PurgeSecrets(t.Context(), []string{dummySecret}))
	second := newInstance(t, s, InstanceSpec{HomeFrom: first, ReadOnlyPaths: []string{project}})
	if out, result := runScript(t, second, Command{}, checkout+check); result.ExitCode != 0 || !strings.HasSuffix(out, expected) {
		t.Errorf("check result = %+v; expected exit code 0 and output ending in %q:\n%s", result, expected, out)
	}
}

func TestRealGoModule(t *testing.T) {
	const fastBuildFlags = "-gcflags=all='-N -l -dwarf=false'"
	assertOfflineCheckAfterSetup(t, os.Getenv("PATH"), map[string]string{
		"go.mod":  "module example.test/m\ngo 1.24.0\nrequire golang.org/x/sync v0.19.0\n",
		"main.go": `package main; import "golang.org/x/sync/semaphore"; func main() { println("acquired", semaphore.NewWeighted(1).TryAcquire(1)) }`,
	}, "go mod tidy && go build "+fastBuildFlags+" && cp go.sum ~", "cp ~/go.sum . && go run "+fastBuildFlags+" .", "acquired true")
}

func TestRealPnpmProject(t *testing.T) {
	assertOfflineCheckAfterSetup(t, filepath.Join(testenv.NodeModulesDir(t), ".bin")+":"+os.Getenv("PATH"), map[string]string{
		"package.json": `{"dependencies":{"is-odd":"3.0.1"},"scripts":{"test":"node -p \"'odd ' + require('is-odd')(3)\""}}`,
	}, "pnpm install && cp pnpm-lock.yaml ~", "cp ~/pnpm-lock.yaml . && pnpm install --offline --frozen-lockfile && test ! -e .pnpm-store && pnpm test", "odd true")
}
