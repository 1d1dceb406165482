package gh

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/bradleyfalzon/ghinstallation/v2"
	"github.com/google/go-github/v60/github"
)

// tokenRenewalMargin keeps a token valid long enough for a slow push.
const tokenRenewalMargin = 10 * time.Minute

// appInstallation authenticates as a GitHub App, with tokens scoped to this repository.
type appInstallation struct {
	client      *Client
	appClient   *github.Client // authenticates as the App itself
	onToken     func(string)
	cachedToken atomic.Pointer[installationToken]

	tokenLock chan struct{} // a cancellable mutex that guards the fields below
	id        int64
	scope     github.InstallationTokenOptions
}

type installationToken struct {
	token   string
	renewAt time.Time
}

func newAppInstallation(c *Client, id, key string, onToken func(string)) (*appInstallation, error) {
	if id == "" || key == "" {
		return nil, errors.New("a GitHub App needs both app-id and app-private-key, and one is empty; check the secret's name")
	}
	appID, err := strconv.ParseInt(id, 10, 64)
	if err != nil || appID <= 0 {
		return nil, errors.New(`app-id is not a number; use the "App ID" on the App's settings page, not its client ID`)
	}
	jwt, err := ghinstallation.NewAppsTransport(c.baseTransport, appID, repairPEM(key))
	if err != nil {
		return nil, errors.New("app-private-key is not an RSA private key; paste the App's whole .pem file, with its BEGIN and END lines")
	}
	appClient := c.newRESTClient(retryTransport{
		getSigningTransport: func(context.Context) (http.RoundTripper, error) { return jwt, nil },
		remedy:              "Check that app-private-key belongs to the App identified by app-id, and that the system clock is correct",
	})
	return &appInstallation{client: c, appClient: appClient, onToken: onToken, tokenLock: make(chan struct{}, 1)}, nil
}

// repairPEM restores line breaks that became CRLF, a literal \n or spaces.
func repairPEM(key string) []byte {
	parts := strings.Split(strings.NewReplacer(`\r`, " ", `\n`, " ").Replace(key), "-----")
	if len(parts) != 5 {
		return []byte(key)
	}
	body := strings.Join(strings.Fields(parts[2]), "\n")
	return fmt.Appendf(nil, "-----%s-----\n%s\n-----%s-----\n", parts[1], body, parts[3])
}

func (in *appInstallation) getToken(ctx context.Context) (string, error) {
	select {
	case in.tokenLock <- struct{}{}:
		defer func() { <-in.tokenLock }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	if m := in.cachedToken.Load(); m != nil && in.client.now().Before(m.renewAt) {
		return m.token, nil
	}
	m, err := in.createToken(withSplittable(ctx, false))
	if err != nil {
		return "", err
	}
	in.onToken(m.token)
	in.cachedToken.Store(m)
	return m.token, nil
}

func (in *appInstallation) createToken(ctx context.Context) (*installationToken, error) {
	if in.id == 0 {
		if err := in.findInstallation(ctx); err != nil {
			return nil, err
		}
	}
	created, _, err := in.appClient.Apps.CreateInstallationToken(withIdempotent(ctx), in.id, &in.scope)
	if err != nil {
		// Not wrapped, so that callers do not mistake it for their own request's ErrNotFound.
		return nil, fmt.Errorf("%s. Check that the App is installed on the repository", wrapError(err, "create a token for the App", "").Error())
	}
	expires := created.GetExpiresAt().Time
	return &installationToken{created.GetToken(), expires.Add(-min(tokenRenewalMargin, expires.Sub(in.client.now())/2))}, nil
}

func (in *appInstallation) findInstallation(ctx context.Context) error {
	owner, name := in.client.getOwnerAndName()
	found, resp, err := in.appClient.Apps.FindRepositoryInstallation(ctx, owner, name)
	if getStatusCode(err) == http.StatusNotFound {
		return fmt.Errorf("the App is not installed on %s/%s. Install it there from its settings page, or check app-id", owner, name)
	} else if err != nil {
		return wrapError(err, "find the App's installation", "")
	}
	in.id = found.GetID()
	in.scope = github.InstallationTokenOptions{Repositories: []string{name}}
	// Token creation fails for a former repository name, but the redirect URL contains the repository ID.
	parent, last := path.Split(path.Dir(resp.Request.URL.Path))
	if id, err := strconv.ParseInt(last, 10, 64); err == nil && parent == in.client.urls.api.Path+"repositories/" {
		in.scope = github.InstallationTokenOptions{RepositoryIDs: []int64{id}}
	}
	return nil
}
