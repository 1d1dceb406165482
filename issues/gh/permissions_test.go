package gh

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/afk/afk/issues"
	"github.com/afk/afk/issues/ghtest"
)

func (h *harness) assertWriteAccess(expected map[issues.Actor]bool) {
	h.t.Helper()
	got, err := h.client.CheckWriteAccess(h.ctx, slices.Collect(maps.Keys(expected)))
	requireNoError(h.t, err)
	assertEqual(h.t, got, expected)
}

// createUserPerRole creates a user named after each role, and returns the expected write access.
func (h *harness) createUserPerRole() map[issues.Actor]bool {
	expected := map[issues.Actor]bool{{Login: "nobody"}: false, {Login: "ALICE"}: true}
	for role, canWrite := range map[string]bool{"none": false, "read": false, "triage": false, "write": true, "maintain": true, "admin": true} {
		h.User(role).GrantRole(role)
		expected[issues.Actor{Login: role}] = canWrite
	}
	return expected
}

func TestCheckWriteAccess(t *testing.T) {
	t.Run("all in one request", func(t *testing.T) {
		h := newHarness(t)
		h.assertWriteAccess(h.createUserPerRole())
		h.assertRequestCount(1)
	})
	t.Run("one by one if the token may not list them", func(t *testing.T) {
		h := newHarness(t)
		h.FailRequests(ghtest.MatchGraphQL("collaborators"), 1, ghtest.GraphQLError("FORBIDDEN", "Must have push access"))
		h.assertWriteAccess(h.createUserPerRole())
		h.assertRequestCount(9)
	})
	t.Run("cached for a minute", func(t *testing.T) {
		h := newHarness(t)
		h.assertWriteAccess(map[issues.Actor]bool{alice: true})
		h.alice.GrantRole("read")
		h.assertWriteAccess(map[issues.Actor]bool{alice: true})
		h.client.now = func() time.Time { return time.Now().Add(permissionCacheTTL) }
		h.assertWriteAccess(map[issues.Actor]bool{alice: false})
	})
	t.Run("a failure is not cached", func(t *testing.T) {
		h := newHarness(t)
		h.FailRequests(ghtest.AnyRequest, 1, ghtest.RESTError(403, "Resource not accessible by integration"))
		_, err := h.client.CheckWriteAccess(h.ctx, []issues.Actor{alice})
		requireError(t, err, nil, "check write access")
		h.assertWriteAccess(map[issues.Actor]bool{alice: true})
	})
}

func TestCheckWriteAccessDeniesBots(t *testing.T) {
	h := newHarness(t)
	sameNamedBot := issues.Actor{Login: "alice", IsBot: true}
	h.assertWriteAccess(map[issues.Actor]bool{{}: false, actions: false, sameNamedBot: false})
	h.assertRequestCount(0)
	h.assertWriteAccess(map[issues.Actor]bool{alice: true, sameNamedBot: false})
	h.assertWriteAccess(map[issues.Actor]bool{{Login: "Copilot"}: false})
	assertEqual(t, h.Requests(ghtest.MatchEndpoint("GET", "/copilot/permission"))[0].Status, 404)
}

func TestWatchIssue(t *testing.T) {
	h := newHarness(t)
	n, other := h.alice.CreateIssue("Title", "", "afk"), h.alice.CreateIssue("Other", "", "afk")
	poll := h.client.WatchIssue(n)
	assertPoll := func(open bool, labels ...string) {
		t.Helper()
		gotOpen, gotLabels, err := poll(h.ctx)
		requireNoError(t, err)
		assertEqual(t, gotOpen, open)
		assertEqual(t, gotLabels, labels)
	}
	assertPoll(true, "afk")
	assertPoll(true, "afk")
	assertEqual(t, h.Requests(ghtest.Request.IsAPI)[1].Status, 304)

	h.FailRequests(ghtest.AnyRequest, 1, ghtest.RESTError(410, "This issue was deleted"))
	assertPoll(false)
	h.FailRequests(ghtest.AnyRequest, 1, newRedirect(301, fmt.Sprint(h.APIURL, "/repos/acme/widgets/issues/", other)))
	assertPoll(false)

	h.alice.RemoveLabels(n, "afk")
	assertPoll(true)
	h.alice.CloseIssue(n)
	assertPoll(false)
}
