package gh

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
)

const (
	maxPartsPerQuery = 50 // well below GitHub's node limit
	maxUnsplitParts  = 5  // a timeout of a batch this small is a server failure, so it is retried instead of split
)

var errNotGraphQL = errors.New("the response has no data; check that GITHUB_GRAPHQL_URL points to GitHub's GraphQL API")

// A queryPart is one top-level field of a query, with the decoder for its result.
type queryPart struct {
	field       string
	fragment    string // the definition that field spreads, if any
	decode      func(json.RawMessage) error
	isIgnorable func(graphQLError) bool // selects the errors that leave the result usable; nil for none
	onTooLarge  func()                  // if set, is called instead of returning errResponseTooLarge
}

func decodeInto(target any) func(json.RawMessage) error {
	return func(data json.RawMessage) error { return json.Unmarshal(data, target) }
}

// formatLiteral formats a string or a list of strings as a GraphQL literal.
func formatLiteral[T string | []string](value T) string {
	encoded, _ := json.Marshal(value) // strings always marshal
	return string(encoded)
}

func buildRepositoryField(owner, name, selection string) string {
	return fmt.Sprintf("repository(owner: %s, name: %s) {%s}", formatLiteral(owner), formatLiteral(name), selection)
}

func (c *Client) selectInRepo(selection string) string {
	owner, name := c.getOwnerAndName()
	return buildRepositoryField(owner, name, selection)
}

func (c *Client) runQuery(ctx context.Context, parts ...queryPart) error {
	return c.runQueryInBatches(ctx, maxPartsPerQuery, parts)
}

// runQueryInBatches fetches maxSize parts per request, and halves the batch size when a query is too large.
func (c *Client) runQueryInBatches(ctx context.Context, maxSize int, parts []queryPart) error {
	for size := maxSize; len(parts) > 0; {
		batch := parts[:min(size, len(parts))]
		switch err := c.sendGraphQL(withSplittable(ctx, len(batch) > maxUnsplitParts), "query", batch); {
		case err == nil:
			parts = parts[len(batch):]
		case len(batch) > 1 && isQueryTooLarge(err):
			size = (len(batch) + 1) / 2
		case errors.Is(err, errResponseTooLarge) && batch[0].onTooLarge != nil:
			batch[0].onTooLarge()
			parts, size = parts[1:], maxSize
		default:
			return err
		}
	}
	return nil
}

func isQueryTooLarge(err error) bool {
	var e graphQLError
	return errors.Is(err, errResponseTooLarge) || errors.Is(err, errQueryTimeout) || errors.As(err, &e) && e.isResourceLimit()
}

// sendGraphQL sends one request. It may be retried, so a mutation must be idempotent.
func (c *Client) sendGraphQL(ctx context.Context, operation string, parts []queryPart) error {
	document, aliases := buildDocument(operation, parts)
	req, err := c.rest.NewRequest(http.MethodPost, c.urls.graphQL.String(), map[string]string{"query": document})
	if err != nil {
		return err
	}
	var response struct {
		Data   map[string]json.RawMessage
		Errors []graphQLError
	}
	if _, err := c.rest.Do(withIdempotent(ctx), req, &response); errors.As(err, new(*json.SyntaxError)) {
		return errNotGraphQL
	} else if err != nil {
		return err
	}
	if fatalErrors := slices.DeleteFunc(response.Errors, func(e graphQLError) bool { return isErrorIgnorable(e, parts, aliases) }); len(fatalErrors) > 0 {
		return mergeGraphQLErrors(fatalErrors)
	}
	for i, part := range parts {
		data, ok := response.Data[aliases[i]]
		if !ok {
			return errNotGraphQL
		}
		if err := part.decode(data); err != nil {
			return err
		}
	}
	return nil
}

// buildDocument returns the GraphQL document and each part's alias. Parts with equal fields share an alias.
func buildDocument(operation string, parts []queryPart) (document string, aliases []string) {
	var fields strings.Builder
	aliasOf, fragments := map[string]string{}, map[string]bool{}
	for _, p := range parts {
		if aliasOf[p.field] == "" {
			aliasOf[p.field] = fmt.Sprint("p", len(aliasOf))
			fmt.Fprintf(&fields, "%s: %s\n", aliasOf[p.field], p.field)
		}
		aliases = append(aliases, aliasOf[p.field])
		fragments[p.fragment] = true
	}
	return operation + " {\n" + fields.String() + "}" + strings.Join(slices.Sorted(maps.Keys(fragments)), "\n"), aliases
}

func isErrorIgnorable(e graphQLError, parts []queryPart, aliases []string) bool {
	ok := false
	for i, part := range parts {
		if len(e.Path) > 0 && e.Path[0] == aliases[i] {
			if ok = part.isIgnorable != nil && part.isIgnorable(e); !ok {
				break
			}
		}
	}
	return ok
}

// graphQLError is one entry of a GraphQL response's errors.
type graphQLError struct {
	Type, Message string
	Path          []any
}

// mergeGraphQLErrors returns the first error, with the distinct messages of up to four more appended.
func mergeGraphQLErrors(errs []graphQLError) graphQLError {
	first := errs[0]
	for _, p := range errs[1:min(len(errs), 5)] {
		if !strings.Contains(first.Message, p.Message) {
			first.Message += " " + p.Message
		}
	}
	return first
}

func (e graphQLError) Error() string { return e.Message }

// toStatusCode returns the equivalent REST status, or 0.
func (e graphQLError) toStatusCode() int {
	return map[string]int{
		"NOT_FOUND":           http.StatusNotFound,
		"FORBIDDEN":           http.StatusForbidden,
		"INSUFFICIENT_SCOPES": http.StatusForbidden,
		"UNPROCESSABLE":       http.StatusUnprocessableEntity,
	}[e.Type]
}

func (e graphQLError) isNotFoundOrForbidden() bool {
	return e.toStatusCode() == http.StatusNotFound || e.toStatusCode() == http.StatusForbidden
}

// isItemNotFound reports whether the repository exists but the issue or pull request does not.
func (e graphQLError) isItemNotFound() bool {
	return e.toStatusCode() == http.StatusNotFound && len(e.Path) == 2
}

func (e graphQLError) isTransient() bool {
	return e.Type == "INTERNAL" || e.Type == "SERVICE_UNAVAILABLE" || e.Type == "" && containsAnyFold(e.Message, "something went wrong")
}

func (e graphQLError) isResourceLimit() bool {
	return e.Type == "RESOURCE_LIMITS_EXCEEDED" || e.Type == "MAX_NODE_LIMIT_EXCEEDED"
}

func (e graphQLError) isUnderField(fields ...string) bool {
	return slices.ContainsFunc(fields, func(field string) bool { return slices.Contains(e.Path, any(field)) })
}

// inferPermission returns the permission that the error's path requires, or "" if unknown.
func (e graphQLError) inferPermission() requiredPermission {
	switch {
	case e.isUnderField("defaultBranchRef", "baseRef", "commits"):
		return writeContents
	case e.isUnderField("pullRequest", "pullRequestsHead", "pullRequestsTail"):
		return writePulls
	case e.isUnderField("issue", "issuesHead", "issuesTail"):
		return writeIssues
	}
	return ""
}
