package gh

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"golang.org/x/oauth2"
)

// configureCredential sets c.app or c.staticToken, and the REST client that uses it.
func (c *Client) configureCredential(cfg Config) (err error) {
	transport := retryTransport{getSigningTransport: c.getBearerTransport}
	switch {
	case cfg.AppID != "" || cfg.AppKey != "":
		c.app, err = newAppInstallation(c, cfg.AppID, cfg.AppKey, defaultToNoop(cfg.OnToken))
		transport.invalidateToken = c.InvalidateToken
		transport.remedy = "A newly created token was also rejected: check that the App is installed and not suspended"
	case cfg.Token == "":
		return errors.New("there is no GitHub token; set github-token or GITHUB_TOKEN, or run `gh auth login`")
	case strings.ContainsFunc(cfg.Token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return errors.New("github-token contains whitespace or an invalid character; paste the token alone")
	default:
		c.staticToken = cfg.Token
		transport.remedy = "The token is invalid, revoked or expired: set a valid one as github-token or GITHUB_TOKEN"
	}
	c.rest = c.newRESTClient(transport)
	return err
}

// GetToken returns a token for git. Call it for each use, since an App's token
// is renewed before it expires.
func (c *Client) GetToken(ctx context.Context) (string, error) {
	if c.app != nil {
		return c.app.getToken(ctx)
	}
	return c.staticToken, nil
}

func (c *Client) getBearerTransport(ctx context.Context) (http.RoundTripper, error) {
	token, err := c.GetToken(ctx)
	return &oauth2.Transport{Source: oauth2.StaticTokenSource(&oauth2.Token{AccessToken: token}), Base: c.baseTransport}, err
}

// InvalidateToken discards an App token that GitHub rejected, so that GetToken creates a new one.
func (c *Client) InvalidateToken(token string) {
	if c.app == nil {
		return
	}
	if cached := c.app.cachedToken.Load(); cached != nil && cached.token == token {
		c.app.cachedToken.CompareAndSwap(cached, nil)
	}
}

// TokenExpiry returns a static token's expiry time if a response has reported it, and otherwise zero.
func (c *Client) TokenExpiry() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.staticTokenExpiry
}

// recordResponseTimes records GitHub's clock and a static token's expiry from a response's header.
func (c *Client) recordResponseTimes(header http.Header) {
	c.mu.Lock()
	defer c.mu.Unlock()
	responseTime, err := http.ParseTime(header.Get("Date"))
	if err == nil {
		c.clockOffset = responseTime.Sub(c.now())
	}
	for _, layout := range []string{"2006-01-02 15:04:05 -0700", "2006-01-02 15:04:05 MST"} {
		// For some fine-grained tokens, GitHub has returned the request time instead of the expiry.
		if at, err := time.Parse(layout, header.Get("GitHub-Authentication-Token-Expiration")); err == nil && c.app == nil && at.Sub(responseTime) > time.Second {
			c.staticTokenExpiry = at
			break
		}
	}
}
