package ghtest

import (
	"fmt"
	"testing"
)

func TestGraphQLSupportsFragmentsAliasesAndDirectives(t *testing.T) {
	fx := newFixture(t, Config{})
	fx.alice.CreateIssue("One", "")
	fx.createTestPull("x", "", "")
	fx.callGraphQL(`query($owner:String!, $name:String="widgets", $more:Boolean!){
		viewer{login}
		r: repository(owner:$owner,name:$name){
			a: issueOrPullRequest(number:1){...parts}
			b: issueOrPullRequest(number:2){...parts}
			b: issueOrPullRequest(number:2){__typename}
			c: issue(number:2){title}
			name @include(if:$more)
			isPrivate @skip(if:$more)
		}}
		fragment parts on IssueOrPullRequest{...on Issue{title} ...on Comment{author{__typename login}}}`, jsonObject{"owner": "acme", "more": false}).
		assertField("data.viewer.login", "github-actions[bot]").
		assertField("data.r", "map[a:map[author:map[__typename:User login:alice] title:One] "+
			"b:map[__typename:PullRequest author:map[__typename:Bot login:github-actions]] c:<nil> isPrivate:false]").
		assertField("errors.type", "[NOT_FOUND]").assertField("errors.path", "[[r c]]")
	assertFormatsAs(t, fx.Requests(MatchGraphQL("viewer"), IsWrite), "[]")
}

func TestGraphQLPaginatesAndSortsConnections(t *testing.T) {
	fx := newFixture(t, Config{})
	for i := range 6 {
		fx.alice.CreateIssue("T", "", ifElse(i == 2, "other", "AFK"))
	}
	issues := func(args string) testResponse {
		return fx.queryRepository(`i: issues(labels:["afk"],states:OPEN,` + args + `){totalCount nodes{number} pageInfo{hasNextPage hasPreviousPage startCursor endCursor}}`)
	}
	first := issues("first:2").assertField("i.nodes.number", "[1 2]").assertField("i.totalCount", "5").assertField("i.pageInfo.hasNextPage", "true")
	fx.alice.CloseIssue(2)
	issues(fmt.Sprintf("first:3,after:%q", first.stringAtPath("i.pageInfo.endCursor"))).assertField("i.nodes.number", "[4 5 6]").assertField("i.pageInfo.hasNextPage", "false")
	last := issues("last:2").assertField("i.nodes.number", "[5 6]").assertField("i.pageInfo.hasPreviousPage", "true")
	issues(fmt.Sprintf("last:5,before:%q", last.stringAtPath("i.pageInfo.startCursor"))).assertField("i.nodes.number", "[1 4]").assertField("i.pageInfo.hasPreviousPage", "false")
	issues("first:2,orderBy:{field:CREATED_AT,direction:DESC}").assertField("i.nodes.number", "[6 5]")
	fx.alice.AddComment(4, "a")
	fx.alice.AddComment(4, "b")
	issues("first:1,orderBy:{field:UPDATED_AT,direction:DESC}").assertField("i.nodes.number", "[4]")
}

func TestGraphQLPointsFollowCostFormula(t *testing.T) {
	fx := newFixture(t, Config{})
	// 1 + 100 + 100*50 requests, as in the example of GitHub's documentation.
	fx.callGraphQL(`{rateLimit{cost nodeCount} repository(owner:"acme",name:"widgets"){
		labels(first:100){nodes{issues(first:50){nodes{labels(first:60){nodes{name}}}}}}}}`).
		assertField("data.rateLimit.cost", "51").assertField("data.rateLimit.nodeCount", "305100")
	fx.queryRepository("name")
	assertFormatsAs(t, fx.GraphQLPoints(), "52")
}

func TestGraphQLReportsEditHistoryAndTimeline(t *testing.T) {
	fx := newFixture(t, Config{})
	eve := fx.User("eve")
	n := eve.CreateIssue("Old", "original")
	fx.queryRepository(`issue(number:1){userContentEdits(first:9){totalCount}}`).assertField("issue.userContentEdits.totalCount", "0")
	fx.alice.AddLabels(n, "afk")
	eve.EditBody(n, "second")
	fx.alice.EditBody(n, "third")
	eve.DeleteRevision(n, 1)
	eve.SetTitle(n, "New")
	fx.alice.RemoveLabels(n, "afk")
	a := fx.queryRepository(`issue(number:1){editor{login} e: userContentEdits(first:9){nodes{diff editedAt editor{login}}}
		t: timelineItems(first:9,itemTypes:[LABELED_EVENT,RENAMED_TITLE_EVENT]){nodes{
			...on LabeledEvent{createdAt actor{login}} ...on RenamedTitleEvent{previousTitle}}}}`).
		assertField("issue.editor.login", "alice").
		assertField("issue.e.nodes.diff", "[third <nil> original]").assertField("issue.e.nodes.editor.login", "[alice eve eve]").
		assertField("issue.t.nodes.actor.login", "[alice <nil>]").assertField("issue.t.nodes.previousTitle", "[<nil> Old]")
	if labelled := a.stringAtPath("issue.t.nodes.0.createdAt"); a.stringAtPath("issue.e.nodes.2.editedAt") >= labelled || labelled >= a.stringAtPath("issue.e.nodes.1.editedAt") {
		t.Errorf("expected the label event between the issue's creation and its first edit: %s", a.body)
	}
}

func TestDeletedAccountHasNullAuthor(t *testing.T) {
	fx := newFixture(t, Config{})
	eve := fx.User("eve")
	id := eve.AddComment(eve.CreateIssue("T", "", "afk"), "B")
	fx.alice.HideComment(id)
	eve.DeleteAccount()
	fx.queryRepository(`issue(number:1){author{login} comments(first:1){nodes{isMinimized author{login}}}}`).
		assertField("issue", "map[author:<nil> comments:map[nodes:[map[author:<nil> isMinimized:true]]]]")
	fx.callREST(200, "GET issues/1/comments").assertField("user", "[<nil>]")
	fx.callREST(200, "GET issues/1/events").assertField("actor.login", "[ghost]")
}

func TestGraphQLReportsBlockersAndSubIssues(t *testing.T) {
	fx := newFixture(t, Config{Enterprise: true})
	n := fx.alice.CreateIssue("T", "")
	fx.alice.AddBlocker(n, fx.alice.CreateIssue("Blocker", ""))
	fx.alice.AddExternalBlocker(n, "other/repo", 9)
	fx.SetExternalIssue("other/repo", 9, false)
	fx.alice.AddSubIssue(n, fx.alice.CreateIssue("Part", ""))
	const fields = `issue(number:1){b: blockedBy(first:9){nodes{state repository{nameWithOwner}}} subIssues(first:9){nodes{number}}}`
	fx.queryRepository(fields).assertField("issue.b.nodes.state", "[OPEN CLOSED]").assertField("issue.b.nodes.repository.nameWithOwner", "[acme/widgets other/repo]").
		assertField("issue.subIssues.nodes.number", "[3]")
	fx.UpdateSettings(func(s *Settings) { s.DisableIssueDependencies = true })
	fx.callGraphQL(`{repository(owner:"acme",name:"widgets"){`+fields+`}}`).assertField("data", "<nil>").assertField("errors.0.extensions.fieldName", "blockedBy")
}

func TestReviewThreadQueriesAndMutations(t *testing.T) {
	fx := newFixture(t, Config{})
	n := fx.createTestPull("x", "", "")
	_, inline := fx.alice.AddReview(n, "CHANGES_REQUESTED", "", InlineComment{Path: "a.txt", Line: 2, Body: "Why?"})
	fx.User("bob").AddReview(n, "PENDING", "Unsent", InlineComment{Path: "a.txt", Line: 1, Body: "Unsent"})
	reply := fx.callREST(201, fmt.Sprintf("POST pulls/1/comments/%d/replies", inline[0]), `{"body":"Because"}`).stringAtPath("id")
	fx.callREST(422, "POST pulls/1/comments/"+reply+"/replies", `{"body":"Nested"}`)
	fx.alice.ReplyToThread(inline[0], "Also")
	fx.callREST(200, "GET pulls/1/comments").assertField("body", "[Why? Because Also]")
	fx.callREST(200, "GET pulls/comments/"+reply).assertField("in_reply_to_id", fmt.Sprint(inline[0]))

	const fields = `p: pullRequest(number:1){id commits(last:1){nodes{commit{oid}}} reviews(first:9){nodes{state}}
		t: reviewThreads(first:9){nodes{id line originalLine isOutdated comments(first:1){nodes{diffHunk}}}}}`
	a := fx.queryRepository(fields).assertField("p.reviews.nodes.state", "[CHANGES_REQUESTED COMMENTED COMMENTED]").assertField("p.t.nodes.line", "[2]").
		assertField("p.t.nodes.0.comments.nodes.0.diffHunk", "@@ -0,0 +1,2 @@\n+one\n+x")
	head := fx.alice.CommitFiles("x", "Fix", fileMap{"a.txt": "one\nfixed\n"})
	fx.queryRepository(fields).assertField("p.t.nodes.line", "[<nil>]").assertField("p.t.nodes.originalLine", "[2]").assertField("p.commits.nodes.commit.oid", "["+head+"]")

	const resolve = `mutation($id:ID!){m: resolveReviewThread(input:{threadId:$id}){thread{isResolved}}}`
	fx.callGraphQL(resolve, jsonObject{"id": "PRRT_1"}).assertField("data.m", "<nil>").assertField("errors.type", "[NOT_FOUND]")
	fx.withToken(fx.User("eve").CreateToken(0)).callGraphQL(resolve, jsonObject{"id": a.stringAtPath("p.t.nodes.0.id")}).assertField("errors.type", "[FORBIDDEN]")
	fx.callGraphQL(resolve, jsonObject{"id": a.stringAtPath("p.t.nodes.0.id")}).assertField("data.m.thread.isResolved", "true")
	for _, mutation := range []string{"convertPullRequestToDraft", "markPullRequestReadyForReview"} {
		fx.callGraphQL(`mutation($in:ID!){`+mutation+`(input:{pullRequestId:$in}){clientMutationId}}`, jsonObject{"in": a.stringAtPath("p.id")})
		assertFormatsAs(t, fx.Pull(n).Draft, fmt.Sprint(mutation == "convertPullRequestToDraft"))
	}
	assertFormatsAs(t, len(fx.Requests(MatchGraphQL("mutation"), IsWrite)), "5")
}

func TestUserActionsUpdateReviewThreads(t *testing.T) {
	fx := newFixture(t, Config{})
	fx.alice.CommitFiles("x", "Change", fileMap{"b.txt": "b"})
	n := fx.alice.OpenPull("x", "T", "")
	_, inline := fx.alice.AddReview(n, "COMMENTED", "", InlineComment{Path: "b.txt", Line: 0, Body: "Old"}, InlineComment{Path: "b.txt", Line: 1, Body: "Gone"})
	fx.alice.EditComment(inline[0], "New")
	fx.alice.DeleteComment(inline[1])
	fx.alice.ResolveThread(inline[0])
	assertFormatsAs(t, fx.Pulls()[0].Threads, fmt.Sprintf("[{b.txt 0 true [{%d alice New 1}]}]", inline[0]))
	fx.alice.UnresolveThread(inline[0])
	id := fx.queryRepository(`pullRequest(number:1){t: reviewThreads(first:9){nodes{id}}}`).stringAtPath("pullRequest.t.nodes.0.id")
	fx.callGraphQL(`mutation($id:ID!){addPullRequestReviewThreadReply(input:{pullRequestReviewThreadId:$id,body:"Done"}){comment{id}}}`, jsonObject{"id": id})
	fx.callGraphQL(`query($id:ID!){node(id:$id){...on PullRequestReviewThread{isResolved comments(first:9){nodes{body viewerDidAuthor}}}}}`, jsonObject{"id": id}).
		assertField("data.node.isResolved", "false").assertField("data.node.comments.nodes.viewerDidAuthor", "[false true]")
}

func BenchmarkPaginateTenThousandIssues(b *testing.B) {
	fx := newUnvalidatedFixture(b, Config{})
	for range 10_000 {
		fx.alice.CreateIssue("T", "B", "afk")
	}
	for b.Loop() {
		fx.queryRepository(`issues(first:100,labels:["afk"],states:OPEN){nodes{number createdAt labels(first:20){nodes{name}}}}`)
	}
}
