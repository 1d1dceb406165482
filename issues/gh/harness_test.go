package gh

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/afk/afk/internal/testenv"
	"github.com/afk/afk/issues"
	"github.com/afk/afk/issues/ghtest"
)

var (
	alice   = issues.Actor{Login: "alice"}
	mallory = issues.Actor{Login: "mallory"}
	actions = issues.Actor{Login: "github-actions", IsBot: true}

	loadSpec sync.Once
	spec     *ghtest.Spec
	errSpec  error
)

// harness is a client and its fake GitHub. The client records its waits instead of sleeping.
type harness struct {
	*ghtest.Server
	t      *testing.T
	ctx    context.Context
	client *Client
	alice  ghtest.User // has write access

	mu     sync.Mutex
	waits  []time.Duration
	logged []string
}

func newHarness(t *testing.T) *harness { return newHarnessWithConfig(t, ghtest.Config{}) }

func newHarnessWithConfig(t *testing.T, cfg ghtest.Config) *harness {
	t.Helper()
	t.Parallel()
	modules := testenv.NodeModulesDir(t)
	loadSpec.Do(func() { spec, errSpec = ghtest.LoadSpec(modules) })
	requireNoError(t, errSpec)
	cfg.Spec = spec
	s, err := ghtest.Start(cfg)
	requireNoError(t, err)
	t.Cleanup(func() {
		s.Close()
		for _, v := range s.Violations() {
			t.Errorf("violation: %s", v)
		}
	})
	h := &harness{Server: s, t: t, ctx: t.Context(), alice: s.User("alice").GrantRole("write")}
	h.reconnectClient(func(*Config) {})
	return h
}

// reconnectClient replaces the client with one whose Config is modified by change.
func (h *harness) reconnectClient(change func(*Config)) {
	h.t.Helper()
	cfg := Config{Owner: "acme", Name: "widgets", ServerURL: h.URL, APIURL: h.APIURL, GraphQLURL: h.GraphQLURL, Token: h.Token}
	cfg.Log = func(line string) {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.logged = append(h.logged, line)
	}
	change(&cfg)
	c, err := New(cfg)
	requireNoError(h.t, err)
	c.sleep = func(ctx context.Context, d time.Duration) error {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.waits = append(h.waits, d)
		return ctx.Err()
	}
	h.client = c
}

// createBranch creates a branch that is one commit ahead of main.
func (h *harness) createBranch(name string) string {
	if h.BranchTip("main") == "" {
		h.alice.CommitFiles("main", "Start", map[string]string{"README.md": "hello\n"})
	}
	h.alice.CommitFiles(name, "Work", map[string]string{"README.md": "hello\n" + name + "\n"})
	return name
}

func (h *harness) openPull(branch string) int {
	return h.alice.OpenPull(h.createBranch(branch), "Title", "Body")
}

func (h *harness) loadIssue(n int) issues.Issue {
	h.t.Helper()
	found, _, err := h.client.LoadIssuesAndPulls(h.ctx, []int{n}, nil)
	requireNoError(h.t, err)
	return found[n]
}

func (h *harness) loadPull(n int) issues.Pull {
	h.t.Helper()
	_, found, err := h.client.LoadIssuesAndPulls(h.ctx, nil, []int{n})
	requireNoError(h.t, err)
	return found[n]
}

func (h *harness) listRepository(scope issues.ListScope) issues.RepositoryListing {
	h.t.Helper()
	s, err := h.client.ListRepository(h.ctx, scope)
	requireNoError(h.t, err)
	return s
}

func (h *harness) setJobPermissions(permissions map[string]string) {
	h.UpdateSettings(func(s *ghtest.Settings) { s.JobPermissions = permissions })
}

// rewriteResponses replaces text in every GraphQL response, to simulate what the fake does not model.
func (h *harness) rewriteResponses(oldNew ...string) {
	h.AddInterceptor(func(w http.ResponseWriter, req ghtest.Request, serve func(http.ResponseWriter)) {
		if req.Kind != ghtest.GraphQL {
			serve(w)
			return
		}
		recorded := httptest.NewRecorder()
		serve(recorded)
		_, _ = strings.NewReplacer(oldNew...).WriteString(w, recorded.Body.String())
	})
}

func (h *harness) assertRequestCount(expected int) {
	h.t.Helper()
	if got := h.Requests(ghtest.Request.IsAPI); len(got) != expected {
		h.t.Errorf("API request count = %d; expected %d: %v", len(got), expected, got)
	}
}

func (h *harness) assertLogged(substring string) {
	h.t.Helper()
	if !slices.ContainsFunc(h.logged, func(line string) bool { return strings.Contains(line, substring) }) {
		h.t.Errorf("expected a log line containing %q; got %q", substring, h.logged)
	}
}

// startOtherHost starts a server that responds with body, and fails the test if it receives a credential.
func startOtherHost(t *testing.T, body []byte) (address string, countRequests func() int) {
	var mu sync.Mutex
	count := 0
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Header.Get("Authorization") != "" {
			t.Error("a credential was sent to a host other than the API's")
		}
		mu.Lock()
		defer mu.Unlock()
		count++
		_, _ = w.Write(body)
	}))
	t.Cleanup(s.Close)
	return s.URL, func() int {
		mu.Lock()
		defer mu.Unlock()
		return count
	}
}

func newRedirect(status int, to string) ghtest.FaultResponse {
	return ghtest.FaultResponse{Status: status, Header: http.Header{"Location": {to}}}
}

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// requireError checks that err contains substrings and, unless kind is nil, wraps kind.
func requireError(t *testing.T, err, kind error, substrings ...string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) {
		t.Fatalf("error = %v; expected %v containing %q", err, kind, substrings)
	}
	for _, w := range substrings {
		if !strings.Contains(err.Error(), w) {
			t.Errorf("expected an error containing %q; got %v", w, err)
		}
	}
}

func assertEqual[T any](t *testing.T, got, expected T, options ...cmp.Option) {
	t.Helper()
	if diff := cmp.Diff(expected, got, options...); diff != "" {
		t.Errorf("-expected +got:\n%s", diff)
	}
}

// ignoreFields ignores all times and the named fields, whose values the fake generates.
func ignoreFields(fields ...string) cmp.Option {
	return cmp.Options{cmpopts.IgnoreTypes(time.Time{}), cmp.FilterPath(func(p cmp.Path) bool {
		return slices.Contains(fields, strings.TrimPrefix(p.Last().String(), "."))
	}, cmp.Ignore())}
}
