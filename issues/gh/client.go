// Package gh is afk's client for one repository on GitHub or an Enterprise Server.
//
// It reads through GraphQL to minimize requests, and writes through REST. All API
// requests use one transport, which waits for rate limits and retries idempotent
// requests. Errors state the cause and the remedy, and wrap those of package issues.
package gh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/google/go-github/v60/github"

	"github.com/afk/afk/issues"
)

// Config identifies the repository and the credential.
type Config struct {
	Owner, Name string

	// An empty URL is derived from the others. With none, the server is github.com.
	ServerURL, APIURL, GraphQLURL string

	Token         string
	AppID, AppKey string // take precedence over Token

	Log     func(string) // receives messages about waits and skipped data; may be nil
	OnToken func(string) // receives each new App token before its first use; may be nil
}

// Client accesses one repository. It is safe for concurrent use.
type Client struct {
	urls          endpoints
	rest          *github.Client
	baseTransport http.RoundTripper // adds no credential
	app           *appInstallation  // nil with a static token
	staticToken   string            // the job's token or a personal access token
	log           func(string)
	timeout       time.Duration
	now           func() time.Time
	sleep         func(context.Context, time.Duration) error

	logHiddenChecksOnce sync.Once

	mu                sync.Mutex
	owner, name       string
	viewer            issues.Actor
	clockOffset       time.Duration // GitHub's time minus local time
	staticTokenExpiry time.Time
	unsupportedFields map[string]bool // GraphQL fields that this server version lacks
	permissionCache   map[string]cachedPermission
	private           bool
	labelerLogins     map[string]bool // lower case
}

// New validates cfg and returns a client. It makes no request.
func New(cfg Config) (*Client, error) {
	c := &Client{
		owner:             strings.TrimSpace(cfg.Owner),
		name:              strings.TrimSpace(cfg.Name),
		baseTransport:     newBaseTransport(),
		log:               defaultToNoop(cfg.Log),
		timeout:           requestTimeout,
		now:               time.Now,
		sleep:             sleepContext,
		unsupportedFields: map[string]bool{},
		permissionCache:   map[string]cachedPermission{},
		labelerLogins:     map[string]bool{},
	}
	if !isValidName(c.owner) || !isValidName(c.name) {
		return nil, fmt.Errorf("%q is not a repository; set GITHUB_REPOSITORY to owner/name", cfg.Owner+"/"+cfg.Name)
	}
	var err error
	if c.urls, err = resolveEndpoints(cfg); err != nil {
		return nil, err
	}
	if err := c.configureCredential(cfg); err != nil {
		return nil, err
	}
	return c, nil
}

// newRESTClient returns a client that sends its requests through transport.
func (c *Client) newRESTClient(transport retryTransport) *github.Client {
	transport.client = c
	rest := github.NewClient(&http.Client{Transport: &transport, CheckRedirect: disableRedirects})
	rest.BaseURL = c.urls.api
	rest.UserAgent = "afk"
	return rest
}

// getOwnerAndName returns the configured name, or the canonical one after ListRepository.
func (c *Client) getOwnerAndName() (owner, name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.owner, c.name
}

// Now returns GitHub's time, accurate to about two seconds. It is the only clock that all runs share.
func (c *Client) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.now().Add(c.clockOffset).UTC().Truncate(time.Second)
}

// newRepoRequest builds a request that go-github has no method for. path is relative to the repository's URL.
func (c *Client) newRepoRequest(method, path string, body any) (*http.Request, error) {
	owner, name := c.getOwnerAndName()
	return c.rest.NewRequest(method, "repos/"+owner+"/"+name+"/"+path, body)
}

// sendRepoRequest sends a newRepoRequest and decodes the response into result.
func (c *Client) sendRepoRequest(ctx context.Context, method, path string, body, result any) (*github.Response, error) {
	req, err := c.newRepoRequest(method, path, body)
	if err != nil {
		return nil, err
	}
	return c.rest.Do(ctx, req, result)
}

func (c *Client) logf(format string, args ...any) { c.log(fmt.Sprintf(format, args...)) }

func defaultToNoop(f func(string)) func(string) {
	if f == nil {
		return func(string) {}
	}
	return f
}

func isValidName(s string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyz0123456789-_."
	return strings.Trim(s, ".") != "" && strings.Trim(strings.ToLower(s), allowed) == ""
}

// endpoints are a server's URLs. The paths of server and api end in a slash.
type endpoints struct{ server, api, graphQL *url.URL }

func resolveEndpoints(cfg Config) (endpoints, error) {
	server, errServer := parseURL("GITHUB_SERVER_URL", cfg.ServerURL)
	api, errAPI := parseURL("GITHUB_API_URL", cfg.APIURL)
	graphQL, errGraphQL := parseURL("GITHUB_GRAPHQL_URL", cfg.GraphQLURL)
	if err := errors.Join(errServer, errAPI, errGraphQL); err != nil {
		return endpoints{}, err
	}
	if server == nil {
		from := cmp.Or(api, graphQL, &url.URL{Scheme: "https", Host: "github.com"})
		server = &url.URL{Scheme: from.Scheme, Host: strings.TrimPrefix(from.Host, "api.")}
	}
	if api == nil {
		api = &url.URL{Scheme: server.Scheme, Host: server.Host, Path: server.Path + "/api/v3"}
		if server.Host == "github.com" || strings.HasSuffix(server.Host, ".ghe.com") {
			api.Host, api.Path = "api."+server.Host, ""
		}
	}
	if graphQL == nil {
		graphQL = &url.URL{Scheme: api.Scheme, Host: api.Host, Path: strings.TrimSuffix(api.Path, "/v3") + "/graphql"}
	}
	server.Path += "/"
	api.Path += "/"
	return endpoints{server, api, graphQL}, nil
}

// parseURL returns nil for an empty address.
func parseURL(variable, address string) (*url.URL, error) {
	if address = strings.TrimSpace(address); address == "" {
		return nil, nil
	}
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" {
		return nil, fmt.Errorf("%s is not an HTTP or HTTPS URL; use one such as https://github.example.com", variable)
	}
	return &url.URL{Scheme: u.Scheme, Host: strings.ToLower(u.Host), Path: strings.TrimRight(u.Path, "/")}, nil
}

func isSameOrigin(a, b *url.URL) bool {
	return a.Scheme == b.Scheme && strings.EqualFold(a.Host, b.Host)
}
