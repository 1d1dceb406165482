package gh

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
)

// ListBranchRules returns the types of the ruleset rules that apply to branch, which need not exist.
func (c *Client) ListBranchRules(ctx context.Context, branch string) ([]string, error) {
	var types []string
	for page := 1; page != 0 && page <= maxPages; {
		var rules []struct{ Type string }
		// go-github's method fails on unknown rule types.
		resp, err := c.sendRepoRequest(ctx, http.MethodGet, fmt.Sprintf("rules/branches/%s?per_page=%d&page=%d", url.PathEscape(branch), pageSize, page), nil, &rules)
		if getStatusCode(err) == http.StatusNotFound || containsAnyFold(getErrorMessage(err), "upgrade to GitHub") {
			break // this server or plan has no rulesets
		} else if err != nil {
			return nil, wrapError(err, "list the rules for "+branch, writeContents)
		}
		for _, rule := range rules {
			types = append(types, rule.Type)
		}
		page = resp.NextPage
	}
	slices.Sort(types)
	return slices.Compact(types), nil
}

// CanActionsOpenPulls reads the setting that lets the job's token open pull
// requests. known is false unless the token has admin permission.
func (c *Client) CanActionsOpenPulls(ctx context.Context) (allowed, known bool, err error) {
	owner, name := c.getOwnerAndName()
	settings, _, err := c.rest.Repositories.GetDefaultWorkflowPermissions(ctx, owner, name)
	if code := getStatusCode(err); code == http.StatusForbidden || code == http.StatusNotFound {
		return false, false, nil
	}
	return settings.GetCanApprovePullRequestReviews(), err == nil, wrapError(err, "read the Actions settings", "")
}

// CanPush checks push access through git's receive-pack ref advertisement.
// The API reports only the account's permission, not the token's.
func (c *Client) CanPush(ctx context.Context) (allowed, known bool, err error) {
	token, err := c.GetToken(ctx)
	if err != nil {
		return false, false, err
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	owner, name := c.getOwnerAndName()
	refs := c.urls.server.JoinPath(owner, name+".git", "info", "refs")
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, refs.String()+"?service=git-receive-pack", nil)
	if err != nil {
		return false, false, err
	}
	req.SetBasicAuth("x-access-token", token)
	resp, err := c.baseTransport.RoundTrip(req)
	if err != nil {
		return false, false, fmt.Errorf("could not reach the git server: %w. Check the network and GITHUB_SERVER_URL", err)
	}
	defer resp.Body.Close()
	allowed = resp.StatusCode == http.StatusOK
	denied := slices.Contains([]int{http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound}, resp.StatusCode)
	return allowed, allowed || denied, nil
}

// GetAppPermissions returns the App's permissions, keyed as in a workflow file.
// It returns nil for a static token, whose permissions GitHub does not expose.
func (c *Client) GetAppPermissions(ctx context.Context) (map[string]string, error) {
	if c.app == nil {
		return nil, nil
	}
	owner, name := c.getOwnerAndName()
	found, _, err := c.app.appClient.Apps.FindRepositoryInstallation(ctx, owner, name)
	if err != nil {
		return nil, wrapError(err, "find the App's installation", "")
	}
	p := found.GetPermissions()
	return map[string]string{
		"contents": p.GetContents(), "issues": p.GetIssues(), "pull-requests": p.GetPullRequests(),
		"checks": p.GetChecks(), "statuses": p.GetStatuses(), "actions": p.GetActions(),
	}, nil
}
