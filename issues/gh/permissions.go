package gh

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/afk/afk/issues"
)

const (
	permissionCacheTTL = time.Minute
	// maxUnlistedLookups limits the requests that users without write access can cause.
	maxUnlistedLookups = 20
)

type cachedPermission struct {
	canWrite  bool
	expiresAt time.Time
}

// CheckWriteAccess reports whether each actor has write, maintain or admin permission.
// Bots and deleted accounts never do. Results are cached for permissionCacheTTL.
func (c *Client) CheckWriteAccess(ctx context.Context, actors []issues.Actor) (map[issues.Actor]bool, error) {
	unknown := c.listUncachedLogins(actors)
	found, err := c.fetchPermissions(ctx, unknown)
	if err != nil {
		return nil, wrapError(err, "check write access to the repository", writeContents)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, login := range unknown {
		c.permissionCache[login] = cachedPermission{found[login], c.now().Add(permissionCacheTTL)}
	}
	canWrite := make(map[issues.Actor]bool, len(actors))
	for _, a := range actors {
		canWrite[a] = isHumanUser(a) && c.permissionCache[strings.ToLower(a.Login)].canWrite
	}
	return canWrite, nil
}

func isHumanUser(a issues.Actor) bool { return !a.IsBot && isValidName(a.Login) }

// listUncachedLogins returns the lower-case logins of the users that have no current cache entry.
func (c *Client) listUncachedLogins(actors []issues.Actor) (logins []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, a := range actors {
		if login := strings.ToLower(a.Login); isHumanUser(a) && !c.now().Before(c.permissionCache[login].expiresAt) {
			logins = append(logins, login)
		}
	}
	slices.Sort(logins)
	return slices.Compact(logins)
}

func (c *Client) fetchPermissions(ctx context.Context, logins []string) (map[string]bool, error) {
	found := map[string]bool{}
	if len(logins) > 1 {
		switch listed, err := c.searchCollaborators(ctx, logins); {
		case err == nil:
			found, logins = listed, c.filterUnlistedLogins(logins, listed)
		case !errors.As(err, new(graphQLError)): // a token that cannot list collaborators can still query each one
			return nil, err
		}
	}
	owner, name := c.getOwnerAndName()
	for _, login := range logins {
		level, _, err := c.rest.Repositories.GetPermissionLevel(ctx, owner, name, login)
		if err != nil && getStatusCode(err) != http.StatusNotFound {
			return nil, err
		}
		found[login] = grantsWriteAccess(level.GetPermission())
	}
	return found, nil
}

// filterUnlistedLogins returns the logins that are absent from listed but probably have access.
// A bot is not an organisation member, so GitHub may hide members from its token.
func (c *Client) filterUnlistedLogins(logins []string, listed map[string]bool) (unlisted []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, login := range logins {
		if _, ok := listed[login]; !ok && c.viewer.IsBot && (c.private || c.labelerLogins[login]) {
			unlisted = append(unlisted, login)
		}
	}
	return unlisted[:min(len(unlisted), maxUnlistedLookups)]
}

func (c *Client) recordLabelers(issue issues.Issue) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, event := range issue.LabelEvents {
		c.labelerLogins[strings.ToLower(event.Actor.Login)] = true
	}
}

// searchCollaborators queries 50 logins per request, regardless of the organisation's size.
func (c *Client) searchCollaborators(ctx context.Context, logins []string) (map[string]bool, error) {
	results := make([]struct {
		Collaborators struct {
			Edges []struct {
				Permission string
				Node       struct{ Login string }
			}
		}
	}, len(logins))
	parts := make([]queryPart, len(logins))
	for i, login := range logins {
		selection := fmt.Sprintf("collaborators(first: 1, login: %s) {edges {permission node {login}}}", formatLiteral(login))
		parts[i] = queryPart{field: c.selectInRepo(selection), decode: decodeInto(&results[i])}
	}
	err := c.runQuery(ctx, parts...)
	found := map[string]bool{}
	for _, data := range results {
		for _, edge := range data.Collaborators.Edges {
			found[strings.ToLower(edge.Node.Login)] = grantsWriteAccess(edge.Permission)
		}
	}
	return found, err
}

func grantsWriteAccess(permission string) bool {
	return slices.Contains([]string{"admin", "maintain", "write"}, strings.ToLower(permission))
}
