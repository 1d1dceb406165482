package ghtest

import (
	"fmt"
	"net/http"
	"testing"
	"time"
)

func (fx serverFixture) tryPostComment() error {
	_, err := fx.sendRequest(http.MethodPost, fx.APIURL+"/repos/acme/widgets/issues/1/comments", `{"body":"B"}`)
	return err
}

func TestFailRequestsSkipsHandler(t *testing.T) {
	r := newFixture(t, Config{})
	r.alice.CreateIssue("T", "")
	r.FailRequests(MatchEndpoint("POST", "/comments"), 1, SecondaryRateLimit(429, 3*time.Second))
	r.FailRequests(IsWrite, 1, PrimaryRateLimit(403, time.Unix(99, 0)))
	r.callREST(200, "GET issues/1")
	assertFormatsAs(t, r.callREST(429, "POST issues/1/comments", `{"body":"B"}`).header.Get("Retry-After"), "3")
	assertFormatsAs(t, r.callREST(403, "POST issues/1/comments", `{"body":"B"}`).header.Get("X-RateLimit-Reset"), "99")
	r.callREST(201, "POST issues/1/comments", `{"body":"B"}`)
	assertFormatsAs(t, len(r.Issue(1).Comments), "1")
	assertFormatsAs(t, mapSlice(r.Requests(IsWrite), func(r Request) int { return r.Status }), "[429 403 201]")

	remove := r.FailRequests(MatchGraphQL("viewer"), Unlimited, GraphQLError("FORBIDDEN", "No"))
	for range 2 {
		r.callGraphQL("{viewer{login}}").assertField("data", "<nil>").assertField("errors.type", "[FORBIDDEN]")
	}
	remove()
	r.callGraphQL("{viewer{login}}").assertField("errors", "<nil>")
}

func TestDropResponsesStillAppliesWrites(t *testing.T) {
	r := newFixture(t, Config{})
	r.alice.CreateIssue("T", "")
	c := r.cloneRepository()
	tip := c.commitFile("b.txt", "b")
	r.DropResponses(IsWrite, 2)
	if r.tryPostComment() == nil {
		t.Error("tryPostComment() = nil; expected a connection error")
	}
	c.assertGitFails("hung up", "push")
	assertFormatsAs(t, len(r.Issue(1).Comments), "1")
	assertFormatsAs(t, r.BranchTip("main"), tip)
	assertFormatsAs(t, mapSlice(r.Requests(IsWrite), func(r Request) int { return r.Status }), "[0 0]")
}

func TestDisconnectAtNthWrite(t *testing.T) {
	for name, expected := range map[string]string{"before": "1 2", "after": "2 3"} {
		fx := newFixture(t, Config{})
		fx.alice.CreateIssue("T", "")
		seen := make(chan int, 1)
		ifElse(name == "before", fx.DisconnectBeforeWrite, fx.DisconnectAfterWrite)(2, func() { seen <- len(fx.Issue(1).Comments) })
		assertFormatsAs(t, []bool{fx.tryPostComment() == nil, fx.tryPostComment() == nil, fx.tryPostComment() == nil}, "[true false true]")
		assertFormatsAs(t, fmt.Sprint(<-seen, len(fx.Issue(1).Comments)), expected)
	}
}

func TestCloseAbortsDelayedRequest(t *testing.T) {
	fx := newFixture(t, Config{})
	fx.alice.CreateIssue("T", "")
	arrived, ended := make(chan bool), make(chan bool)
	fx.BeforeNextRequest(AnyRequest, func() { close(arrived) })
	fx.DelayRequests(AnyRequest, time.Hour)
	go func() { ended <- fx.tryPostComment() == nil }()
	<-arrived
	panicOnError(fx.Close())
	assertFormatsAs(t, <-ended, "false")
	assertFormatsAs(t, fx.Issue(1).Comments, "[]")
}

func TestTokenExpiresDuringRequest(t *testing.T) {
	fx := newFixture(t, Config{})
	fx.BeforeNextRequest(AnyRequest, fx.ExpireTokens)
	fx.withToken(fx.alice.CreateToken(time.Hour)).callREST(401, "GET ")
}
