package release_test

import (
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"testing"

	"github.com/afk/afk/internal/e2e/release"
	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/internal/testenv"
)

func TestPublishTagsReleaseAndMovesMajorTag(t *testing.T) {
	t.Parallel()
	work, origin := release.CopySource(t), t.TempDir()
	runShell(t, work, `git init -q --bare "$ORIGIN"; git init -qb main; git add .; git commit -qm Start; git remote add origin "$ORIGIN"; git push -q origin main`, "ORIGIN="+origin)
	path := prependPath(writeStubGo(t, "1.99.0"), writeStubProgram(t, "gh", `echo "gh $*"; [ -z "${OUTAGE:-}" ]`))
	publish := func(version string, env ...string) (string, error) {
		return tryShell(t, work, fmt.Sprintf("git switch -q main; action/dist.sh %s; action/publish.sh", version), append(env, path)...)
	}

	for _, step := range []struct{ version, outage, expectedOutput, v1 string }{
		{"v1.9.0", "", "afk_darwin_amd64.tar.gz dist/afk_darwin_arm64.tar.gz dist/afk_linux_amd64.tar.gz dist/afk_linux_arm64.tar.gz dist/checksums.txt", "v1.9.0"},
		{"v1.10.0", "", "gh release create v1.10.0", "v1.10.0"},
		{"v1.9.1", "", "gh release create v1.9.1", "v1.10.0"},
		{"v1.11.0-rc.1", "", "--prerelease", "v1.10.0"},
		{"v1.11.0", "yes", "gh release create v1.11.0", "v1.10.0"},
		{"v1.9.0", "", "is already tagged", "v1.10.0"},
		{"1.12", "", "must look like v1.2.3", "v1.10.0"},
	} {
		out, _ := publish(step.version, "OUTAGE="+step.outage)
		harness.AssertContains(t, out, step.expectedOutput)
		harness.AssertContains(t, runShell(t, origin, "git show v1:action/release.txt"), "version "+step.v1+"\n")
	}
	if changed := runShell(t, origin, "git diff --name-only main v1; git rev-list --count main"); changed != "action/release.txt\n1" {
		t.Errorf("v1 differs from main, or main moved: %s", changed)
	}

	// A checkout of the tag, as on a runner, must have the released source hash.
	tagged := t.TempDir()
	runShell(t, origin, `git archive v1 | tar -x -C "$TO"`, "TO="+tagged)
	runShell(t, tagged, `. action/source.sh; grep -x "source $(hash_source)" action/release.txt`)
}

func TestRemoteActionsArePinnedByCommit(t *testing.T) {
	uses, pinned := regexp.MustCompile(`(?m)^[ -]*uses: (.*)`), regexp.MustCompile(`^\./|@[0-9a-f]{40} # v[\d.]+$`)
	project := os.DirFS(testenv.ModuleRoot())
	workflows, _ := fs.Glob(project, ".github/workflows/*.yml")
	seen := 0
	for _, name := range append(workflows, "action.yml", "action/cache/action.yml") {
		text, err := fs.ReadFile(project, name)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range uses.FindAllSubmatch(text, -1) {
			if seen++; !pinned.Match(match[1]) {
				t.Errorf("%s uses %s; expected a commit hash and a version comment", name, match[1])
			}
		}
	}
	if seen == 0 {
		t.Error("no action was found")
	}
}
