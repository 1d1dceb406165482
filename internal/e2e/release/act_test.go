package release_test

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/afk/afk/internal/e2e/release"
	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/internal/testenv"
)

const workflowYAML = `on: schedule
jobs:
  afk:
    runs-on: ubuntu-latest
    steps:
      - uses: acme/afk@main
      - run: test ! -e .afk-cache
`

// stubCacheActionYAML replaces actions/cache/restore or actions/cache/save, with a directory as the cache service.
const stubCacheActionYAML = `inputs: { key: {}, path: {} }
outputs: { cache-hit: { value: "${{ steps.it.outputs.hit }}" } }
runs:
  using: composite
  steps:
    - { id: it, shell: bash, env: { KEY: "${{ inputs.key }}", FILE: "${{ inputs.path }}" }, run: '%s' }
`

// runHostedJob runs the Action under act on a new runner with a stub Go of goVersion, and returns the log.
func runHostedJob(t *testing.T, release *release.Release, cacheServiceDir, goVersion string) string {
	t.Helper()
	dir, cache := t.TempDir(), t.TempDir()
	for name, text := range map[string]string{
		dir + "/workflow.yml":         workflowYAML,
		dir + "/event.json":           `{"ref": "refs/heads/main", "repository": {"default_branch": "main"}}`,
		cache + "/save/action.yml":    fmt.Sprintf(stubCacheActionYAML, `cp "$FILE" "$SERVICE/$KEY"`),
		cache + "/restore/action.yml": fmt.Sprintf(stubCacheActionYAML, `ls "$SERVICE"; if install -D "$SERVICE/$KEY" "$FILE"; then echo hit=true >>"$GITHUB_OUTPUT"; fi`),
	} {
		if os.MkdirAll(filepath.Dir(name), 0o755) != nil || os.WriteFile(name, []byte(text), 0o644) != nil {
			t.Fatal("could not write", name)
		}
	}
	pin := runShell(t, release.SourceDir, `grep -om1 '@[0-9a-f]*' action/cache/action.yml`)
	server, _ := url.Parse(release.Server.URL)
	return runShell(t, dir, strings.Join([]string{
		`git init -qb main; git commit -qm Start --allow-empty;`,
		`"$ACT_BINARY" schedule -W workflow.yml -e event.json -P ubuntu-latest=-self-hosted --container-daemon-socket -`,
		"--no-cache-server --cache-server-addr 127.0.0.1 --artifact-server-addr 127.0.0.1 --action-offline-mode -s GITHUB_TOKEN=dummy",
		"--github-instance", server.Host, "--env GITHUB_SERVER_URL=" + release.Server.URL,
		"--local-repository acme/afk@main=" + release.SourceDir, "--local-repository actions/cache" + pin + "=" + cache,
		"--env RUNNER_ENVIRONMENT=github-hosted --env GITHUB_REF=refs/heads/main --env SERVICE=" + cacheServiceDir,
	}, " "), "ACT_BINARY="+filepath.Join(testenv.ModuleRoot(), ".tools/bin/act"), "ACT_DISABLE_VERSION_CHECK=1",
		"HOME="+t.TempDir(), "XDG_CACHE_HOME="+t.TempDir(), prependPath(writeStubGo(t, goVersion)))
}

func TestHostedRunnersShareBuildViaActionsCache(t *testing.T) {
	t.Parallel()
	release, service := newStubRelease(t), t.TempDir()
	harness.AssertContains(t, runHostedJob(t, release, service, "1.24.0"), version+" for "+platform+" by go1.99.0")

	runShell(t, release.SourceDir, "rm action/release.txt") // as on a branch
	harness.AssertContains(t, runHostedJob(t, release, service, "1.24.0"), "by go1.24.0")
	harness.AssertContains(t, runHostedJob(t, release, service, "1.25.0"), "by go1.24.0")
	harness.AssertContains(t, runHostedJob(t, release, service+"/down", "1.25.0"), "by go1.25.0")
}
