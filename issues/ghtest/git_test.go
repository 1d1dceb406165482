package ghtest

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

func (fx serverFixture) formatRefUpdates() []string {
	return mapSlice(fx.RefUpdates()[1:], func(u RefUpdate) string { return fmt.Sprint(u.Ref, " ", u.Actor, " ", u.FastForward) })
}

func TestRefUpdatesRecordForcePushAndDeletion(t *testing.T) {
	fx := newFixture(t, Config{})
	c := fx.cloneRepository()
	first := fx.BranchTip("main")
	second := c.commitFile("b.txt", "b")
	c.runGit("push", "origin", "HEAD:main", "HEAD:refs/afk/ledger")
	c.runGit("push", "--force", "origin", first+":main")
	c.runGit("push", "origin", ":refs/afk/ledger")
	assertFormatsAs(t, fx.formatRefUpdates(), "[refs/heads/main github-actions[bot] true refs/afk/ledger github-actions[bot] true "+
		"refs/heads/main github-actions[bot] false refs/afk/ledger github-actions[bot] false]")
	forced := fx.RefUpdates()[3]
	assertFormatsAs(t, forced.Old+forced.New, second+first)
	assertFormatsAs(t, len(fx.Requests(IsPush)), "3")
	assertFormatsAs(t, fx.Requests(Request.IsAPI), "[]")
}

func TestAtomicPushRejectsAllRefs(t *testing.T) {
	fx := newFixture(t, Config{})
	c := fx.cloneRepository()
	c.commitFile("b.txt", "b")
	fx.BeforeNextRequest(IsPush, func() { fx.alice.CommitFiles("main", "First", nil) })
	c.assertGitFails("atomic", "push", "--atomic", "origin", "HEAD:refs/heads/x", "HEAD:main")
	c.assertGitFails("hidden ref", "push", "origin", "HEAD:refs/pull/1/head")
	assertFormatsAs(t, fx.BranchTip("x"), "")
	assertFormatsAs(t, fx.formatRefUpdates(), "[refs/heads/main alice true]")
}

func TestLargePushCountsAsOneWrite(t *testing.T) {
	fx := newFixture(t, Config{})
	c := fx.cloneRepository()
	randomBytes := make([]byte, 2<<20)
	mustSucceed(rand.Read(randomBytes))
	tip := c.commitFile("big", string(randomBytes))
	c.runGit("push", "origin", "HEAD:refs/heads/big")
	assertFormatsAs(t, fx.BranchTip("big"), tip)
	assertFormatsAs(t, len(fx.Requests(IsWrite)), "1")
}

func TestConcurrentPushesAcceptOnlyOne(t *testing.T) {
	fx := newFixture(t, Config{})
	c := fx.cloneRepository()
	var pushes sync.WaitGroup
	succeeded := make([]bool, 16)
	for i := range succeeded {
		commit := c.runGit("commit-tree", "-m", fmt.Sprint(i), "HEAD^{tree}")
		pushes.Go(func() {
			_, err := c.tryGit("push", "origin", commit+":refs/afk/ledger")
			succeeded[i] = err == nil
		})
	}
	pushes.Wait()
	assertFormatsAs(t, filterSlice(succeeded, func(w bool) bool { return w }), "[true]")
	assertFormatsAs(t, fx.formatRefUpdates(), "[refs/afk/ledger github-actions[bot] true]")
}

func TestFetchShallowPartialAndBySHA(t *testing.T) {
	fx := newFixture(t, Config{Enterprise: true})
	fx.alice.CommitFiles("main", "Second", fileMap{"b.txt": "b"})
	orphaned := fx.alice.CommitFiles("gone", "Lost", fileMap{"c.txt": "c"})
	fx.alice.DeleteBranch("gone")
	c := fx.cloneRepository("--depth=1", "--filter=blob:none", "--no-checkout")
	assertFormatsAs(t, c.runGit("rev-list", "--count", "HEAD"), "1")
	assertFormatsAs(t, strings.Count(c.runGit("rev-list", "--objects", "--missing=print", "HEAD"), "?"), "2")
	c.runGit("fetch", "origin", orphaned)
	assertFormatsAs(t, c.runGit("show", orphaned+":c.txt"), "c")
	assertFormatsAs(t, fx.Requests()[0].Header.Get("Git-Protocol"), "version=2")
	assertContains(t, c.runGit("-c", "protocol.version=0", "ls-remote", "origin"), "refs/heads/main")
}

func TestGitRequiresAuthorizedToken(t *testing.T) {
	fx := newFixture(t, Config{Private: true})
	c := fx.cloneRepository()
	c.commitFile("b.txt", "b")
	as := func(secret string) testClone { return testClone{fx.withToken(secret), c.dir} }
	as("").assertGitFails("could not read Username", "fetch")
	as(fx.User("stranger").CreateToken(0)).assertGitFails("not found", "fetch")
	as(fx.User("reader").GrantRole("read").CreateToken(0)).assertGitFails("denied to reader", "push")
	c.assertGitFails("400", "-c", "http.extraHeader=Authorization: Bearer other", "fetch")
	fx.UpdateSettings(func(s *Settings) { s.JobPermissions = fileMap{"contents": "read"} })
	c.assertGitFails("403", "push")
	assertFormatsAs(t, fx.formatRefUpdates(), "[]")
	as("").runGit("push", strings.Replace(fx.CloneURL(), "//", "//x-access-token:"+fx.alice.CreateToken(0)+"@", 1))
	assertFormatsAs(t, fx.formatRefUpdates(), "[refs/heads/main alice true]")
}

const workflowRejectionMessage = "refusing to allow a GitHub App to create or update workflow `.github/workflows/ci.yml` without `workflows` permission"

func TestPushRejectsWorkflowChange(t *testing.T) {
	fx := newFixture(t, Config{})
	fx.UpdateSettings(func(s *Settings) { s.RejectWorkflowChanges = true })
	c := fx.cloneRepository()
	c.commitFile("b.txt", "b")
	c.runGit("push", "origin", "HEAD:refs/heads/x")
	c.commitFile(".github/workflows/ci.yml", "on: push")
	c.commitFile("c.txt", "c")
	c.assertGitFails(workflowRejectionMessage, "push", "origin", "HEAD:refs/heads/x")
	assertFormatsAs(t, len(fx.formatRefUpdates()), "1")
}

func TestPushRejectsStaleWorkflows(t *testing.T) {
	fx := newFixture(t, Config{})
	fx.UpdateSettings(func(s *Settings) { s.RejectWorkflowChanges, s.RejectStaleWorkflows = true, true })
	fx.alice.CommitFiles("main", "CI", fileMap{".github/workflows/ci.yml": "old"})
	c := fx.cloneRepository()
	c.commitFile("b.txt", "b")
	fx.alice.CommitFiles("main", "New CI", fileMap{".github/workflows/ci.yml": "new"})
	c.assertGitFails(workflowRejectionMessage, "push", "origin", "HEAD:refs/heads/x")
	c.runGit("pull", "--no-rebase", "--no-edit")
	c.runGit("push", "origin", "HEAD:refs/heads/x")
}

func TestSignatureRuleAcceptsOnlyVerifiedCommits(t *testing.T) {
	fx := newFixture(t, Config{})
	fx.alice.CommitFiles("main", "More", fileMap{"old.txt": "old"})
	fx.UpdateSettings(func(s *Settings) {
		s.Rules = []Rule{{Type: "required_signatures", BranchPattern: "afk/**"}, {Type: "brand_new"}}
	})
	fx.callREST(200, "GET rules/branches/afk/1-x").assertField("type", "[required_signatures brand_new]")
	fx.callREST(200, "GET rules/branches/main").assertField("type", "[brand_new]")
	c := fx.cloneRepository()
	c.commitFile("b.txt", "b")
	c.assertGitFails("GH013", "push", "origin", "HEAD:refs/heads/afk/1-x")
	c.runGit("push", "origin", "HEAD:refs/afk/ledger")

	base, module := fx.BranchTip("main"), strings.Repeat("1", 40)
	expected := fx.alice.CommitFiles("model", "Same files", fileMap{"d/run": "#!/bin/sh", "link": SymlinkPrefix + "a.txt", "sub": SubmodulePrefix + module, "old.txt": DeletedFile})
	blob := fx.callREST(201, "POST git/blobs", `{"content":"IyEvYmluL3No","encoding":"base64"}`).stringAtPath("sha")
	tree := fx.callREST(201, "POST git/trees", `{"base_tree":"`, fx.callREST(200, "GET git/commits/"+base).stringAtPath("tree.sha"), `","tree":[
		{"path":"d/run","mode":"100755","type":"blob","sha":"`, blob, `"},
		{"path":"link","mode":"120000","type":"blob","content":"a.txt"},
		{"path":"sub","mode":"160000","type":"commit","sha":"`, module, `"},
		{"path":"old.txt","mode":"100644","type":"blob","sha":null}]}`).assertField("tree.path", "[a.txt d link sub]").stringAtPath("sha")
	fx.callREST(200, "GET git/commits/"+expected).assertField("tree.sha", tree)

	commit := `{"message":"M","tree":"` + tree + `","parents":["` + base + `"]`
	fx.withToken(fx.alice.CreateToken(0)).callREST(201, "POST git/commits", commit, `}`).assertField("verification.verified", "false")
	unsigned := fx.callREST(201, "POST git/commits", commit, `,"author":{"name":"N","email":"n@example.com"}}`).assertField("verification.verified", "false").stringAtPath("sha")
	signed := fx.callREST(201, "POST git/commits", commit, `}`).assertField("verification.verified", "true").stringAtPath("sha")
	fx.callREST(422, "POST git/refs", `{"ref":"refs/heads/afk/1-x","sha":"`, unsigned, `"}`)
	c.runGit("fetch", "origin", signed)
	c.runGit("push", "origin", signed+":refs/heads/afk/1-x")
	assertFormatsAs(t, fx.IsVerified(fx.BranchTip("afk/1-x")), "true")
}

func TestRESTCreatesUpdatesAndDeletesRefs(t *testing.T) {
	fx := newFixture(t, Config{})
	first := fx.BranchTip("main")
	second := fx.alice.CommitFiles("main", "Second", nil)
	fx.callREST(201, "POST git/refs", `{"ref":"refs/afk/a/b","sha":"`, second, `"}`)
	fx.callREST(422, "POST git/refs", `{"ref":"refs/afk/a/b","sha":"`, first, `"}`)
	fx.callREST(422, "PATCH git/refs/afk/a/b", `{"sha":"`, first, `"}`)
	fx.callREST(200, "PATCH git/refs/afk%2Fa/b", `{"sha":"`, first, `","force":true}`)
	fx.callREST(200, "GET git/ref/afk/a/b").assertField("object.sha", first)
	fx.callREST(204, "DELETE git/refs/afk/a/b")
	fx.callREST(404, "GET git/ref/afk/a/b")
	assertFormatsAs(t, mapSlice(fx.RefUpdates()[2:], func(u RefUpdate) bool { return u.FastForward }), "[true false false]")
}

func TestCommitFilesLeavesNoTemporaryRef(t *testing.T) {
	fx := newFixture(t, Config{DefaultBranch: "trunk"})
	fx.alice.CommitFiles("trunk", "Odd names", fileMap{"a b/\"é\".txt": "x\n"})
	assertFormatsAs(t, mustSucceed(fx.ReadFile("trunk", "a b/\"é\".txt")), "x\n")
	assertFormatsAs(t, mustSucceed(fx.git.runGit("", "for-each-ref", "--format=%(refname)")), "refs/heads/trunk")
	tip := fx.BranchTip("trunk")
	mustSucceed(fx.git.runGit("", "pack-refs", "--all"))
	assertFormatsAs(t, fx.BranchTip("trunk"), tip)
}

func TestLFSUploadAndDownload(t *testing.T) {
	fx := newFixture(t, Config{Private: true})
	fx.alice.CommitFiles("main", "Large", fileMap{".gitattributes": "*.bin filter=lfs -text\n", "old.bin": fx.AddLFSObject("stored")})
	c := fx.cloneRepository()
	c.runGit("lfs", "install", "--local")
	c.runGit("lfs", "pull")
	assertFormatsAs(t, string(mustSucceed(os.ReadFile(filepath.Join(c.dir, "old.bin")))), "stored")
	c.commitFile("new.bin", "fresh")
	c.runGit("push", "origin", "HEAD:refs/heads/x")
	assertFormatsAs(t, fx.HasLFSObject("fresh"), "true")
	objects := fx.CloneURL() + "/info/lfs/objects/"
	fx.callREST(422, "PUT "+objects+computeLFSOID([]byte("this")), "that")
	fx.withToken("").callREST(401, "GET "+objects+computeLFSOID([]byte("fresh")))
}

func FuzzParsePush(f *testing.F) {
	f.Add([]byte(encodePktLine(zeroSHA+" abc refs/heads/x\x00 report-status side-band-64k") + flushPacket + "PACK"))
	f.Add([]byte("0003"))
	f.Fuzz(func(t *testing.T, body []byte) {
		p := parsePush(body[:min(len(body), 4096)])
		lines := p.parseReportLines([]byte(p.buildRejectionReport("no", "notice")))
		for _, u := range p.updates {
			if !slices.Contains(lines, "ng "+u.Ref+" no\n") {
				t.Errorf("rejection report = %q; expected a line for %q", lines, u.Ref)
			}
		}
	})
}
