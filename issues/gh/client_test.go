package gh

import (
	"cmp"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/afk/afk/issues"
	"github.com/afk/afk/issues/ghtest"
)

func TestResolveEndpointsDerivesMissingURLs(t *testing.T) {
	for expected, cfg := range map[string]Config{
		"https://github.com/ https://api.github.com/ https://api.github.com/graphql":    {},
		"https://a.ghe.com/ https://api.a.ghe.com/ https://api.a.ghe.com/graphql":       {ServerURL: " https://A.ghe.com/\r\n"},
		"https://git.test/ https://git.test/api/v3/ https://git.test/api/graphql":       {ServerURL: "https://git.test"},
		"http://git.test:8/ http://git.test:8/api/v3/ http://git.test:8/api/graphql":    {APIURL: "http://git.test:8/api/v3/"},
		"https://web.test/ https://rest.test/here/ https://graph.test/there/altogether": {ServerURL: "https://web.test", APIURL: "https://rest.test/here", GraphQLURL: "https://graph.test/there/altogether"},
	} {
		e, err := resolveEndpoints(cfg)
		requireNoError(t, err)
		assertEqual(t, fmt.Sprint(e.server, e.api, e.graphQL), expected)
	}
}

func TestNewReportsInvalidSetting(t *testing.T) {
	for expected, cfg := range map[string]Config{
		"no GitHub token":     {},
		"paste the token":     {Token: "Bearer hunter2"},
		"GITHUB_REPOSITORY":   {Token: "t", Name: "a/b"},
		"GITHUB_API_URL":      {Token: "t", APIURL: "git.test"},
		"needs both":          {Token: "t", AppID: "1"},
		"not its client ID":   {AppID: "Iv23liabc", AppKey: "hunter2"},
		"the App's whole .pe": {AppID: "1", AppKey: "hunter2"},
	} {
		cfg.Owner, cfg.Name = "acme", cmp.Or(cfg.Name, "widgets")
		_, err := New(cfg)
		requireError(t, err, nil, expected)
		assertEqual(t, strings.Contains(err.Error(), "hunter2"), false)
	}
}

func (h *harness) connectAsApp(app ghtest.App) (tokens *[]string) {
	tokens = new([]string)
	h.reconnectClient(func(c *Config) {
		c.AppID, c.AppKey = fmt.Sprint(app.ID), string(app.PrivateKey)
		c.OnToken = func(token string) { *tokens = append(*tokens, token) }
	})
	return tokens
}

func TestAppKeyAcceptsAlteredLineBreaks(t *testing.T) {
	h := newHarness(t)
	app := h.AddApp("helper")
	key := string(app.PrivateKey)
	for _, pasted := range []string{
		strings.ReplaceAll(key, "\n", "\r\n"),
		strings.ReplaceAll(key, "\n", `\n`),
		strings.ReplaceAll(key, "\n", `\r\n`),
		strings.ReplaceAll(key, "\n", " "),
		strings.ReplaceAll(key, "\n", "\n    "),
	} {
		h.reconnectClient(func(c *Config) { c.AppID, c.AppKey = fmt.Sprint(app.ID), pasted })
		assertEqual(t, h.listRepository(issues.ListScope{}).Viewer, issues.Actor{Login: "helper", IsBot: true})
	}
}

func FuzzRepairPEM(f *testing.F) {
	f.Add([]byte("key"), uint8(1))
	f.Fuzz(func(t *testing.T, key []byte, choice uint8) {
		repairPEM(string(key))
		breaks := []string{"\n", "\r\n", `\n`, " "}
		clean := string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: key}))
		block, _ := pem.Decode(repairPEM(strings.ReplaceAll(clean, "\n", breaks[int(choice)%len(breaks)])))
		if block == nil || string(block.Bytes) != string(key) {
			t.Errorf("repairPEM decodes to %v; expected key %q", block, key)
		}
	})
}

func TestAppCreatesOneRepositoryScopedToken(t *testing.T) {
	h := newHarness(t)
	tokens := h.connectAsApp(h.AddApp("helper"))
	h.assertRequestCount(0)
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			if _, err := h.client.ListRepository(h.ctx, issues.ListScope{}); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	token, err := h.client.GetToken(h.ctx)
	requireNoError(t, err)
	assertEqual(t, *tokens, []string{token})
	assertEqual(t, h.client.TokenExpiry().IsZero(), true)

	var request struct{ Repositories []string }
	requireNoError(t, json.Unmarshal([]byte(h.Requests(ghtest.MatchEndpoint("POST", "/access_tokens"))[0].Body), &request))
	assertEqual(t, request.Repositories, []string{"widgets"})
}

func TestTokenExpiry(t *testing.T) {
	t.Run("a write with an expired App token is retried with a new token", func(t *testing.T) {
		h := newHarness(t)
		n := h.alice.CreateIssue("Title", "")
		tokens := h.connectAsApp(h.AddApp("helper"))
		h.listRepository(issues.ListScope{})
		h.ExpireTokens()
		_, err := h.client.CreateComment(h.ctx, n, "Hello", "")
		requireNoError(t, err)
		assertEqual(t, len(*tokens), 2)
		assertEqual(t, len(h.Issue(n).Comments), 1)
	})
	t.Run("GetToken renews a token that is about to expire", func(t *testing.T) {
		h := newHarness(t)
		tokens := h.connectAsApp(h.AddApp("helper"))
		h.listRepository(issues.ListScope{})
		h.client.now = func() time.Time { return time.Now().Add(55 * time.Minute) }
		token, err := h.client.GetToken(h.ctx)
		requireNoError(t, err)
		assertEqual(t, (*tokens)[1:], []string{token})
	})
	t.Run("a rejected token is renewed only once", func(t *testing.T) {
		h := newHarness(t)
		tokens := h.connectAsApp(h.AddApp("helper"))
		h.FailRequests(ghtest.MatchGraphQL("viewer"), 5, ghtest.RESTError(401, "Bad credentials"))
		_, err := h.client.ListRepository(h.ctx, issues.ListScope{})
		requireError(t, err, nil, "not suspended")
		assertEqual(t, len(*tokens), 2)
	})
	t.Run("a static token reports its expiry", func(t *testing.T) {
		h := newHarness(t)
		h.reconnectClient(func(c *Config) { c.Token = h.alice.CreateToken(2 * time.Hour) })
		assertEqual(t, h.listRepository(issues.ListScope{}).Viewer, alice)
		assertEqual(t, h.client.TokenExpiry().Sub(h.Now()).Round(time.Hour), 2*time.Hour)
		h.ExpireTokens()
		_, err := h.client.ListRepository(h.ctx, issues.ListScope{})
		requireError(t, err, nil, "Bad credentials", "github-token")
		h.assertRequestCount(2)
	})
}

func TestAppErrorsIncludeRemedy(t *testing.T) {
	h := newHarness(t)
	app, other := h.AddApp("helper"), h.AddApp("other")
	h.connectAsApp(ghtest.App{ID: app.ID, PrivateKey: other.PrivateKey})
	_, err := h.client.GetToken(h.ctx)
	requireError(t, err, nil, "app-private-key belongs to the App")

	h.connectAsApp(app)
	h.listRepository(issues.ListScope{})
	h.UninstallApp(app)
	h.ExpireTokens()
	err = h.client.RemoveLabel(h.ctx, 1, "afk") // a 404 from token creation must not be read as a missing label
	requireError(t, err, nil, "App is installed")
	assertEqual(t, errors.Is(err, issues.ErrNotFound), false)

	h.connectAsApp(app)
	_, err = h.client.ListRepository(h.ctx, issues.ListScope{})
	requireError(t, err, nil, "not installed on acme/widgets")
}

func TestClientUsesConfiguredHosts(t *testing.T) {
	for name, cfg := range map[string]ghtest.Config{"separate hosts": {}, "Enterprise Server": {Enterprise: true}} {
		t.Run(name, func(t *testing.T) {
			h := newHarnessWithConfig(t, cfg)
			n := h.alice.CreateIssue("Title", "")
			h.connectAsApp(h.AddApp("helper"))
			assertEqual(t, len(h.listRepository(issues.ListScope{}).OpenIssues), 1)
			requireNoError(t, h.client.CloseIssue(h.ctx, n))
			assertEqual(t, h.Issue(n).Open, false)
		})
	}
	t.Run("a page that is not the API", func(t *testing.T) {
		h := newHarness(t)
		h.FailRequests(ghtest.AnyRequest, 1, ghtest.FaultResponse{Status: 200, Body: "<html>Sign in</html>"})
		_, err := h.client.ListRepository(h.ctx, issues.ListScope{})
		requireError(t, err, nil, "GITHUB_GRAPHQL_URL")
	})
}

func TestClientFollowsRepositoryRename(t *testing.T) {
	h := newHarness(t)
	n := h.alice.CreateIssue("Title", "")
	h.RenameRepository("Acme-Inc", "Legit")

	_, err := h.client.CreateComment(h.ctx, n, "By the old name", "")
	requireNoError(t, err)
	assertEqual(t, len(h.Issue(n).Comments), 1)

	h.connectAsApp(h.AddApp("helper"))
	assertEqual(t, h.listRepository(issues.ListScope{}).Repository.FullName(), "Acme-Inc/Legit")
	requireNoError(t, h.client.CloseIssue(h.ctx, n))
	assertEqual(t, h.Requests(ghtest.MatchEndpoint("PATCH", ""))[0].Path, "/repos/Acme-Inc/Legit/issues/1")

	h.reconnectClient(func(c *Config) { c.Name = "gadgets" })
	_, err = h.client.ListRepository(h.ctx, issues.ListScope{})
	requireError(t, err, issues.ErrNotFound, "acme/gadgets", "has access")
	_, _, err = h.client.LoadIssuesAndPulls(h.ctx, []int{n}, nil)
	requireError(t, err, issues.ErrNotFound)
}
