package gh

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/afk/afk/issues"
)

const mergeableRetryDelay = 3 * time.Second

// LoadIssuesAndPulls fully loads issues and pull requests, about 50 per request.
// The result omits a number that does not exist or is of the other kind. It also
// omits an item with a connection above about 3,000 entries or a page above 32 MiB,
// since a partial history cannot be trusted.
func (c *Client) LoadIssuesAndPulls(ctx context.Context, issueNumbers, pullNumbers []int) (map[int]issues.Issue, map[int]issues.Pull, error) {
	items, viewer, err := c.fetchItems(ctx, filterValidNumbers(issueNumbers), filterValidNumbers(pullNumbers))
	if err != nil {
		return nil, nil, wrapError(err, "read the issues and pull requests", writeIssuesAndPulls)
	}
	owner, name := c.getOwnerAndName()
	foundIssues, foundPulls := map[int]issues.Issue{}, map[int]issues.Pull{}
	for _, item := range items {
		switch {
		case item.oversized:
			c.logf("#%d has more than %d MiB of text in one page, so afk skips it.", item.number, maxResponseBytes>>20)
		case len(item.listNextHistoryPages()) > 0:
			c.logf("#%d has a list of more than %d entries, so afk skips it.", item.number, (maxPages-1)*pageSize)
		case item.Issue != nil:
			foundIssues[item.number] = item.Issue.toIssue(viewer.toActor(), owner+"/"+name)
			c.recordLabelers(foundIssues[item.number])
		case item.PullRequest != nil:
			foundPulls[item.number] = item.PullRequest.toPull(viewer.toActor(), item.checksHidden, c.Now())
		}
	}
	if slices.ContainsFunc(items, func(item *loadedItem) bool { return item.checksHidden }) {
		c.logHiddenChecksOnce.Do(func() { c.log(hiddenChecksMessage + ".") })
	}
	return foundIssues, foundPulls, nil
}

// loadedItem is an issue, a pull request, or neither if number was not found.
type loadedItem struct {
	Issue        *issueNode
	PullRequest  *pullNode
	number       int
	checksHidden bool
	oversized    bool
}

// markOversized skips this item, so that oversized text on one issue cannot fail the whole load.
func (item *loadedItem) markOversized() { item.oversized = true }

func (c *Client) fetchItems(ctx context.Context, issueNumbers, pullNumbers []int) (items []*loadedItem, viewer actorNode, err error) {
	if len(issueNumbers)+len(pullNumbers) == 0 {
		return nil, viewer, nil
	}
	issueItems, issueParts := c.buildItemParts("issue", "issue", buildIssueFragment(c.supportsField), issueNumbers)
	pullItems, pullParts := c.buildItemParts("pullRequest", "pull", buildPullFragment(), pullNumbers)
	items = slices.Concat(issueItems, pullItems)

	// The viewer's part is additional, so that maxPartsPerQuery items take one request.
	err = c.runQueryInBatches(ctx, maxPartsPerQuery+1, slices.Concat([]queryPart{buildViewerPart(&viewer)}, issueParts, pullParts))
	if c.recordUnsupportedFields(err) {
		return c.fetchItems(ctx, issueNumbers, pullNumbers)
	} else if err != nil {
		return nil, viewer, err
	}
	if err := c.fetchRemainingPages(ctx, func() []queryPart { return listNextItemPages(items) }); err != nil {
		return nil, viewer, err
	}
	return items, viewer, c.refetchMergeable(ctx, items)
}

// buildItemParts returns an item for each number, and the parts that load them with fragment.
func (c *Client) buildItemParts(field, fragmentName, fragment string, numbers []int) (items []*loadedItem, parts []queryPart) {
	for _, n := range numbers {
		item := &loadedItem{number: n}
		items = append(items, item)
		selection := fmt.Sprintf("%s(number: %d) {...%s}", field, n, fragmentName)
		parts = append(parts, queryPart{field: c.selectInRepo(selection), fragment: fragment, decode: decodeInto(item), isIgnorable: item.isErrorIgnorable, onTooLarge: item.markOversized})
	}
	return items, parts
}

// refetchMergeable queries UNKNOWN mergeable states once more. GitHub computes the state on demand
// and resets it whenever the base moves, so on an active base one query always returns UNKNOWN.
func (c *Client) refetchMergeable(ctx context.Context, items []*loadedItem) error {
	var parts []queryPart
	for _, item := range items {
		pull := item.PullRequest
		if pull == nil || pull.State != "OPEN" || pull.Mergeable != "UNKNOWN" {
			continue
		}
		selection := fmt.Sprintf("pullRequest(number: %d) {headRefOid mergeable}", item.number)
		parts = append(parts, queryPart{field: c.selectInRepo(selection), isIgnorable: item.isErrorIgnorable, decode: func(data json.RawMessage) error {
			var later struct{ PullRequest pullNode }
			err := json.Unmarshal(data, &later)
			if later.PullRequest.HeadRefOid == pull.HeadRefOid {
				pull.Mergeable = later.PullRequest.Mergeable
			}
			return err
		}})
	}
	if len(parts) == 0 {
		return nil
	}
	if err := c.sleep(ctx, mergeableRetryDelay); err != nil {
		return err
	}
	return c.runQuery(ctx, parts...)
}

func listNextItemPages(items []*loadedItem) (parts []queryPart) {
	for _, item := range items {
		if item.oversized {
			continue
		}
		for _, page := range item.listNextHistoryPages() {
			page.onTooLarge = item.markOversized
			parts = append(parts, page)
		}
		if item.PullRequest != nil {
			parts = append(parts, item.PullRequest.listNextCheckPages(item.isErrorIgnorable)...)
		}
	}
	return parts
}

// listNextHistoryPages returns the next pages of the connections that must be complete.
func (item *loadedItem) listNextHistoryPages() []queryPart {
	switch {
	case item.Issue != nil:
		return item.Issue.listNextPages(item.isErrorIgnorable)
	case item.PullRequest != nil:
		return item.PullRequest.listNextPages()
	}
	return nil
}

// isErrorIgnorable accepts errors for a missing item and for data that tokens often cannot access.
func (item *loadedItem) isErrorIgnorable(e graphQLError) bool {
	switch {
	case !e.isNotFoundOrForbidden():
		return false
	case e.isUnderField("statusCheckRollup", "contexts", "checkSuites"):
		item.checksHidden = true
		return true
	case e.isUnderField(blockedByQuery.field, subIssuesQuery.field):
		return e.isUnderField("nodes") // an issue in another repository
	}
	return e.isItemNotFound() && e.isUnderField("issue", "pullRequest")
}

// supportsField returns true unless the server has rejected the GraphQL field.
func (c *Client) supportsField(field string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.unsupportedFields[field]
}

// recordUnsupportedFields records the fields that err reports as unknown to this
// Enterprise Server version, and reports whether any was new.
func (c *Client) recordUnsupportedFields(err error) (recorded bool) {
	p, ok := errors.AsType[graphQLError](err)
	if !ok || p.Type != "" {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, field := range []string{blockedByQuery.field, subIssuesQuery.field} {
		if strings.Contains(p.Message, field) && !c.unsupportedFields[field] {
			c.unsupportedFields[field], recorded = true, true
		}
	}
	return recorded
}

// isValidIssueNumber rejects numbers outside GraphQL's Int range, which would fail the whole query.
func isValidIssueNumber(n int) bool { return 0 < n && n <= math.MaxInt32 }

func filterValidNumbers(numbers []int) []int {
	sorted := slices.Compact(slices.Sorted(slices.Values(numbers)))
	return slices.DeleteFunc(sorted, func(n int) bool { return !isValidIssueNumber(n) })
}

// GetOpenStates reports whether each issue or pull request in refs is open.
// A missing or inaccessible one is not.
func (c *Client) GetOpenStates(ctx context.Context, refs []issues.Ref) (map[issues.Ref]bool, error) {
	type states struct {
		IssueOrPullRequest struct{ Issue, Pull string }
	}
	results := map[issues.Ref]*states{}
	var parts []queryPart
	for _, ref := range refs {
		owner, name := c.getOwnerAndName()
		if ref.Repository != "" {
			owner, name, _ = strings.Cut(ref.Repository, "/")
		}
		if results[ref] != nil || !isValidIssueNumber(ref.Number) {
			continue
		}
		results[ref] = &states{}
		selection := fmt.Sprintf("issueOrPullRequest(number: %d) {... on Issue {issue: state} ... on PullRequest {pull: state}}", ref.Number)
		parts = append(parts, queryPart{field: buildRepositoryField(owner, name, selection), decode: decodeInto(results[ref]), isIgnorable: graphQLError.isNotFoundOrForbidden})
	}
	// These parts are cheap, so the batches are larger than runQuery's.
	if err := c.runQueryInBatches(ctx, 10*maxPartsPerQuery, parts); err != nil {
		return nil, wrapError(err, "read the blocking issues", writeIssues)
	}
	open := map[issues.Ref]bool{}
	for ref, got := range results {
		open[ref] = got.IssueOrPullRequest.Issue == "OPEN" || got.IssueOrPullRequest.Pull == "OPEN"
	}
	return open, nil
}
