package ghtest

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

func TestRESTManagesIssuesLabelsAndComments(t *testing.T) {
	fx := newFixture(t, Config{})
	fx.alice.CreateIssue("Title", "", "AFK")
	fx.callREST(200, "GET issues/1").assertField("body", "<nil>").assertField("labels.name", "[AFK]")
	fx.callREST(201, "POST labels", `{"name":"afk:working","color":"ff0000","description":"D"}`)
	fx.callREST(422, "POST labels", `{"name":"afk"}`).assertField("errors.code", "[already_exists]")
	fx.callREST(200, "GET labels/afk%3Aworking").assertField("color", "ff0000")
	fx.callREST(200, "POST issues/1/labels", `["afk:working","a/b"]`)
	fx.callREST(200, "DELETE issues/1/labels/a%2Fb").assertField("name", "[AFK afk:working]")
	fx.callREST(404, "DELETE issues/1/labels/a%2Fb")
	fx.callREST(200, "GET issues/1/labels").assertField("name", "[AFK afk:working]")
	fx.callREST(200, "GET labels").assertField("name", "[AFK afk:working a/b]")

	id := fx.callREST(201, "POST issues/1/comments", `{"body":"first"}`).assertField("user.login", "github-actions[bot]").stringAtPath("id")
	fx.callREST(200, "PATCH issues/comments/"+id, `{"body":"second"}`)
	fx.callREST(200, "GET issues/comments/"+id).assertField("body", "second")
	assertFormatsAs(t, fx.Issue(1).Comments, "[{"+id+" github-actions[bot] second 1}]")
	fx.callREST(204, "DELETE issues/comments/"+id)
	fx.callREST(404, "PATCH issues/comments/"+id, `{"body":"third"}`)

	fx.callREST(200, "PATCH issues/1", `{"state":"closed","state_reason":"not_planned","title":"New"}`).assertField("closed_by.type", "Bot")
	fx.callREST(200, "GET issues/1/events").assertField("event", "[labeled labeled labeled unlabeled closed renamed]")
	fx.callREST(201, "POST issues", `{"title":"Second","labels":["afk"]}`)
	fx.callREST(200, "GET issues?labels=afk").assertField("number", "[2]")
	fx.callREST(200, "GET issues?state=all&direction=asc").assertField("number", "[1 2]")
	fx.callREST(404, "GET issues/3")
	fx.withToken("").callREST(401, "POST issues", `{"title":"T"}`)
	assertFormatsAs(t, fx.Labels()[1], "{afk:working ff0000 D}")
}

func TestRESTEnforcesLengthLimits(t *testing.T) {
	fx := newFixture(t, Config{})
	fx.alice.CreateIssue("T", "")
	fx.callREST(201, "POST issues/1/comments", `{"body":"`, strings.Repeat("é", maxBodyLength), `"}`)
	fx.callREST(422, "POST issues/1/comments", `{"body":"`, strings.Repeat("e", maxBodyLength+1), `"}`).assertField("errors.field", "[body]")
	fx.callREST(422, "POST issues/1/comments", `{"body":" "}`)
	fx.callREST(422, "PATCH issues/1", `{"title":"`, strings.Repeat("e", maxTitleLength+1), `"}`)
	fx.callREST(422, "POST issues/1/labels", `{"labels":["`, strings.Repeat("e", maxLabelLength+1), `"]}`)
	assertFormatsAs(t, len(fx.Issue(1).Comments), "1")
}

func TestRESTPaginationAndETags(t *testing.T) {
	fx := newFixture(t, Config{Enterprise: true})
	fx.alice.CreateIssue("T", "")
	for i := range 105 {
		fx.alice.AddComment(1, fmt.Sprint(i))
	}
	link := fx.callREST(200, "GET issues/1/comments?per_page=500").header.Get("Link")
	next := regexp.MustCompile(`<([^>]+)>; rel="next"`).FindStringSubmatch(link)[1]
	last := fx.callREST(200, "GET "+next).assertField("body", "[100 101 102 103 104]")
	assertFormatsAs(t, strings.Contains(last.header.Get("Link"), "next"), "false")

	conditional := fx.withHeader("If-None-Match", fx.callREST(200, "GET issues/1").header.Get("ETag"))
	conditional.callREST(304, "GET issues/1")
	fx.alice.AddLabels(1, "bug")
	conditional.callREST(200, "GET issues/1")
}

func TestRESTReportsCollaboratorPermissions(t *testing.T) {
	fx := newFixture(t, Config{Private: true})
	fx.User("helper[bot]").GrantRole("write")
	fx.User("mo").GrantRole("maintain")
	fx.User("tri").GrantRole("triage")
	fx.User("stranger")
	fx.User("gone").GrantRole("admin").DeleteAccount()
	for login, expected := range map[string]string{"ALICE": "write", "mo": "write", "tri": "read", "stranger": "none", "helper%5Bbot%5D": "none"} {
		fx.callREST(200, "GET collaborators/"+login+"/permission").assertField("permission", expected)
	}
	fx.callREST(200, "GET collaborators").assertField("login", "[alice mo tri]").assertField("permissions.push", "[true true false]")
	fx.withToken(fx.User("tri").CreateToken(0)).callREST(403, "GET collaborators")
	fx.callREST(404, "GET collaborators/helper/permission")
	fx.callREST(404, "GET collaborators/gone/permission")
	fx.callREST(200, "GET /users/helper%5Bbot%5D").assertField("type", "Bot")
	fx.callREST(403, "GET /user")
	fx.queryRepository(`collaborators(first:9,login:"Mo"){edges{permission node{login}}}`).assertField("collaborators.edges.permission", "[MAINTAIN]")
}

func TestPersonalTokenExpires(t *testing.T) {
	fx := newFixture(t, Config{})
	expiring := fx.withToken(fx.alice.CreateToken(time.Hour))
	expiry := expiring.callREST(200, "GET /user").assertField("login", "alice").header.Get("GitHub-Authentication-Token-Expiration")
	assertFormatsAs(t, mustSucceed(time.Parse("2006-01-02 15:04:05 MST", expiry)).Sub(fx.Now()).Round(time.Minute), "1h0m0s")
	fx.ShiftClock(time.Hour)
	expiring.callREST(401, "GET ")
	expiring.callREST(401, "POST /graphql", `{"query":"{viewer{login}}"}`)
	fx.callREST(200, "GET ")
}

func signAppJWT(a App, issuer int64, lifetime time.Duration) string {
	claims := jwt.MapClaims{"iss": issuer, "iat": time.Now().Unix() - 60, "exp": time.Now().Add(lifetime).Unix()}
	return mustSucceed(jwt.NewWithClaims(jwt.SigningMethodRS256, claims).SignedString(mustSucceed(jwt.ParseRSAPrivateKeyFromPEM(a.PrivateKey))))
}

func TestAppAuthenticationAndInstallationTokens(t *testing.T) {
	fx := newFixture(t, Config{Private: true})
	a, other := fx.AddApp("afk"), fx.AddApp("other")
	for _, bad := range []string{fx.Token, signAppJWT(other, a.ID, time.Minute), signAppJWT(a, a.ID, -time.Second), signAppJWT(a, a.ID, time.Hour)} {
		fx.withToken(bad).callREST(401, "GET /app")
	}
	app := fx.withToken(signAppJWT(a, a.ID, time.Minute))
	app.callREST(200, "GET /app").assertField("slug", "afk")
	createToken := "POST /app/installations/" + app.callREST(200, "GET installation").stringAtPath("id") + "/access_tokens"
	app.callREST(422, createToken, `{"permissions":{"workflows":"write"}}`)
	app.callREST(422, createToken, `{"repositories":["another"]}`)
	bot := fx.withToken(app.callREST(201, createToken, `{"repositories":["widgets"],"permissions":{"issues":"write"}}`).stringAtPath("token"))
	bot.callREST(201, "POST issues", `{"title":"T"}`).assertField("user.login", "afk[bot]")
	bot.callREST(403, "GET pulls")
	fx.ExpireTokens()
	bot.callREST(401, "GET issues")
	bot = fx.withToken(app.callREST(201, createToken).stringAtPath("token"))
	bot.callREST(200, "GET pulls")
	bot.callREST(204, "DELETE /installation/token")
	bot.callREST(401, "GET pulls")
	fx.SetAppPermissions(a, fileMap{"pull_requests": "read"})
	bot = fx.withToken(app.callREST(201, createToken).stringAtPath("token"))
	bot.callREST(200, "GET pulls")
	bot.callREST(403, "POST pulls", `{"head":"x","base":"main"}`)
	fx.UninstallApp(a)
	app.callREST(404, "GET installation")
}

func TestRenamedRepositoryRedirects(t *testing.T) {
	fx := newFixture(t, Config{})
	fx.alice.CreateIssue("T", "")
	fx.callREST(200, "GET /repos/ACME/Widgets").assertField("full_name", "acme/widgets")
	c := fx.cloneRepository()
	fx.RenameRepository("new", "legit")
	fx.callREST(200, "GET "+fx.callREST(301, "GET ").header.Get("Location")).assertField("full_name", "new/legit")
	fx.callREST(201, "POST "+fx.callREST(307, "POST issues/1/comments", `{"body":"B"}`).header.Get("Location"), `{"body":"B"}`)
	fx.queryRepository("nameWithOwner").assertField("nameWithOwner", "new/legit")
	c.runGit("fetch")
	fx.callREST(404, "GET /repos/new/le")
	assertFormatsAs(t, fx.Env()[0], "GITHUB_REPOSITORY=new/legit")
}

func TestWrongHostRecordsViolation(t *testing.T) {
	fx := newFixture(t, Config{})
	fx.callREST(404, "GET "+fx.URL+"/repos/acme/widgets")
	fx.assertViolation("another host")
	fx.callREST(404, "GET /api/v3/repos/acme/widgets")
	fx.assertViolation("no such endpoint")
}

func TestRESTValidatesPullRequests(t *testing.T) {
	fx := newFixture(t, Config{})
	const request = `{"title":"T","head":"afk/1","base":"main"`
	fx.callREST(422, "POST pulls", request, `}`).assertField("errors.field", "[head]")
	fx.alice.SetBranch("afk/1", "main")
	fx.callREST(422, "POST pulls", request, `}`).assertField("errors.message", "[No commits between main and afk/1]")
	fx.alice.CommitFiles("afk/1", "Work", fileMap{"b": "b"})

	t.Run("PR creation disabled", func(t *testing.T) {
		fx := fx.withTest(t)
		fx.UpdateSettings(func(s *Settings) { s.ForbidActionsPulls = true })
		assertContains(t, fx.callREST(403, "POST pulls", request, `}`).body, "not permitted to create or approve")
		fx.callREST(403, "GET actions/permissions/workflow")
		fx.withToken(fx.User("root").GrantRole("admin").CreateToken(0)).callREST(200, "GET actions/permissions/workflow").assertField("can_approve_pull_request_reviews", "false")
	})
	t.Run("Drafts unavailable", func(t *testing.T) {
		fx := fx.withTest(t)
		fx.UpdateSettings(func(s *Settings) { *s = Settings{DisableDrafts: true} })
		assertContains(t, fx.callREST(422, "POST pulls", request, `,"draft":true}`).body, draftsUnsupportedMessage)
	})
	fx.callREST(201, "POST pulls", request, `}`).assertField("mergeable", "true")
	assertContains(t, fx.callREST(422, "POST pulls", request, `}`).body, "already exists")
	fx.User("eve").OpenPullFromFork("afk/1", "afk/1", "Look-alike")
	fx.callREST(200, "GET pulls?head=acme:afk/1").assertField("number", "[1]")
	fx.callREST(200, "GET pulls?head=afk/2").assertField("number", "[2 1]")
	fx.callREST(200, "PATCH pulls/1", `{"body":"New"}`).assertField("body", "New")
	fx.callREST(422, "POST pulls/1/requested_reviewers", `{"reviewers":["alice","eve"]}`)
	const withTeam = `{"reviewers":["alice"],"team_reviewers":["core"]}`
	fx.callREST(422, "POST pulls/1/requested_reviewers", withTeam)
	fx.withToken(fx.alice.CreateToken(0)).callREST(201, "POST pulls/1/requested_reviewers", withTeam)
	assertFormatsAs(t, fx.Pull(1).Reviewers, "[alice core]")
	fx.callREST(200, "GET issues/1").assertField("pull_request.merged_at", "<nil>")
	assertFormatsAs(t, fx.Issues(), "[]")
}

func TestMergePullClosesIssuesAndDetectsConflicts(t *testing.T) {
	fx := newFixture(t, Config{})
	for range 4 {
		fx.alice.CreateIssue("T", "")
	}
	fx.alice.SetBranch("release", "main")
	mergeablePull := fx.createTestPull("good", "", "FIXES: #1, progress on #2, `fixes #2`, fixes other/repo#2")
	conflictingPull, releasePull := fx.createTestPull("late", "", ""), fx.createTestPull("aside", "release", "Fixes #4")
	head := fx.alice.CommitFiles("good", "Closes acme/widgets#3", nil)
	assertFormatsAs(t, fx.git.readRef(fmt.Sprintf("refs/pull/%d/head", mergeablePull)), head)

	panicOnError(fx.alice.MergePull(mergeablePull))
	panicOnError(fx.alice.MergePull(releasePull))
	assertFormatsAs(t, mapSlice(fx.Issues(), func(i Issue) bool { return i.Open }), "[false true false true]")
	assertFormatsAs(t, mustSucceed(fx.git.resolveRevision("main^2")), head)
	fx.callREST(200, fmt.Sprint("GET pulls/", mergeablePull)).assertField("merged", "true").assertField("merge_commit_sha", fx.BranchTip("main"))
	fx.queryRepository(`issue(number:1){timelineItems(last:1){nodes{...on ClosedEvent{closer{...on PullRequest{number}}}}}}`).
		assertField("issue.timelineItems.nodes.closer.number", fmt.Sprint([]int{mergeablePull}))

	fx.callREST(200, fmt.Sprint("GET pulls/", conflictingPull)).assertField("mergeable", "false")
	assertContains(t, fmt.Sprint(fx.alice.MergePull(conflictingPull)), "conflicts")
	fx.UpdateSettings(func(s *Settings) { s.MergeableUnknown = true })
	fx.callREST(200, fmt.Sprint("GET pulls/", conflictingPull)).assertField("mergeable", "<nil>")
	fx.alice.DeleteBranch("late")
	assertFormatsAs(t, fx.Pull(conflictingPull).Open, "false")
}

func TestAPIsReportChecksRunsAndLogs(t *testing.T) {
	fx := newFixture(t, Config{})
	fx.callREST(200, "GET commits/main/status").assertField("state", "pending")
	fx.SetCommitStatus("main", "deploy", "pending", "")
	fx.SetCommitStatus("main", "deploy", "error", "Broke")
	fx.callREST(200, "GET commits/main/status").assertField("state", "failure").assertField("statuses.state", "[error]")

	expired := fx.AddCheck(Check{Name: "test", Workflow: "CI", State: "in_progress"})
	job := fx.AddCheck(Check{Name: "test", Workflow: "CI", State: "failure", Log: "0123456789"})
	fx.AddCheck(Check{Name: "lint", State: "success"})
	fx.callREST(200, "GET commits/main/check-runs").assertField("check_runs.conclusion", "[success failure]")
	fx.callREST(200, "GET commits/main/check-runs?filter=all").assertField("total_count", "3")
	fx.callREST(410, fmt.Sprintf("GET actions/jobs/%d/logs", expired))
	log := fx.callREST(302, fmt.Sprintf("GET actions/jobs/%d/logs", job)).header.Get("Location")
	assertFormatsAs(t, fx.withToken("").withHeader("Range", "bytes=-3").callREST(206, "GET "+log).body, "789")
	fx.ShiftClock(2 * time.Minute)
	fx.callREST(404, "GET "+log)

	fx.SetRun(WorkflowRun{Workflow: "Held", State: "action_required"})
	fx.callREST(200, "GET actions/runs?head_sha="+fx.BranchTip("main")).assertField("workflow_runs.conclusion", "[action_required failure]")
	fx.SetRun(WorkflowRun{ID: 7, State: "cancelled"})
	fx.SetRun(WorkflowRun{ID: 7, Attempt: 2, State: "in_progress"})
	fx.callREST(200, "GET actions/runs/7").assertField("status", "in_progress").assertField("run_attempt", "2")
	fx.callREST(200, "GET actions/runs/7/attempts/1").assertField("conclusion", "cancelled")
	fx.callREST(404, "GET actions/runs/7/attempts/3")

	fx.queryRepository(`ref(qualifiedName:"main"){target{...on Commit{
		statusCheckRollup{state contexts(first:9){nodes{__typename}}}
		checkSuites(first:9){nodes{conclusion workflowRun{workflow{name}}}}}}}`).
		assertField("ref.target.statusCheckRollup.state", "FAILURE").
		assertField("ref.target.statusCheckRollup.contexts.nodes.__typename", "[StatusContext CheckRun CheckRun]").
		assertField("ref.target.checkSuites.nodes.conclusion", "[SUCCESS FAILURE ACTION_REQUIRED <nil>]").
		assertField("ref.target.checkSuites.nodes.workflowRun.workflow.name", "[<nil> CI Held CI]")
}

func TestPrivateAttachmentRequiresSignedURL(t *testing.T) {
	fx := newFixture(t, Config{Private: true})
	url := fx.AddAttachment([]byte("picture"))
	fx.alice.CreateIssue("T", "![shot]("+url+")")
	fx.callREST(404, "GET "+url)
	html := fx.queryRepository(`issue(number:1){bodyHTML}`).stringAtPath("issue.bodyHTML")
	signed := regexp.MustCompile(`src="([^"]+)"`).FindStringSubmatch(html)[1]
	assertFormatsAs(t, fx.withToken("").callREST(200, "GET "+signed).body, "picture")
	unsigned, _, _ := strings.Cut(signed, "?")
	fx.callREST(404, "GET "+unsigned)
	assertContains(t, fx.withHeader("Accept", "application/vnd.github.full+json").callREST(200, "GET issues/1").stringAtPath("body_html"), unsigned)
}
