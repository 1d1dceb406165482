package gh

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/afk/afk/issues"
)

// maxListedItems limits each list of a RepositoryListing. Above it, the oldest and the newest items are kept.
const maxListedItems = 20_000

// ListRepository lists the issues and pull requests in scope, and stores the repository's
// current name for later calls. It costs one request and one rate-limit point for the
// first 100 issues, then one request and two points per 200. Digests share those
// requests, and cost two points per 100.
func (c *Client) ListRepository(ctx context.Context, scope issues.ListScope) (issues.RepositoryListing, error) {
	open := newBidirectionalPager("issues", "states: [OPEN]", labelsField, scope.IssueLabels)
	pulls := newBidirectionalPager("pullRequests", "", "headRefName isCrossRepository", []string{scope.PullLabel})
	closed := newBidirectionalPager("issues", "states: [CLOSED]", "", scope.ClosedLabels)
	digests := newBidirectionalPager("issues", "states: [OPEN]", listedDigestFields, scope.DigestLabels)
	closed.done = len(scope.ClosedLabels) == 0
	open.done = scope.IssueLabels != nil && len(scope.IssueLabels) == 0
	pulls.done = scope.PullLabel == ""
	digests.done = true // until the first response has the count

	var repo repositoryNode
	var viewer actorNode
	firstRequestParts := []queryPart{{field: c.selectInRepo(repositoryFields), decode: decodeInto(&repo)}, buildViewerPart(&viewer)}
	if len(scope.DigestLabels) > 0 {
		firstRequestParts = append(firstRequestParts, digests.buildStartPart(c, max(scope.MinDigestCount, 1)))
	}
	for len(firstRequestParts) > 0 || !open.done || !closed.done || !pulls.done || !digests.done {
		parts := slices.Concat(firstRequestParts, open.listNextPages(c), closed.listNextPages(c), pulls.listNextPages(c))
		if err := c.runQueryWithDigests(ctx, parts, digests); err != nil {
			owner, name := c.getOwnerAndName()
			return issues.RepositoryListing{}, wrapError(err, "read "+owner+"/"+name, writeIssuesAndPulls)
		}
		firstRequestParts = nil
	}

	repository := issues.Repository{Owner: repo.Owner.Login, Name: repo.Name, URL: repo.URL, DefaultBranch: repo.DefaultBranchRef.Name, Private: repo.IsPrivate}
	s := issues.RepositoryListing{Repository: repository, Viewer: viewer.toActor()}
	c.mu.Lock()
	c.owner, c.name, c.private, c.viewer = s.Repository.Owner, s.Repository.Name, s.Repository.Private, s.Viewer
	c.mu.Unlock()
	for _, n := range open.listOldestFirst() {
		summary := issues.IssueSummary{Number: n.Number, CreatedAt: n.CreatedAt, Labels: n.Labels.toLabels()}
		if node, found := digests.found[n.Number]; found {
			summary.Digest = new(c.buildDigest(&node.issueNode, s.Viewer, true))
		}
		s.OpenIssues = append(s.OpenIssues, summary)
	}
	for _, n := range closed.listOldestFirst() {
		s.ClosedIssueNumbers = append(s.ClosedIssueNumbers, n.Number)
	}
	for _, n := range pulls.listOldestFirst() {
		if !n.IsCrossRepository {
			s.PullBranches = append(s.PullBranches, n.HeadRefName)
		}
	}
	return s, nil
}

// runQueryWithDigests fetches parts together with the next pages of digests.
// Digests are optional, so it stops listing them if they make the query too large.
func (c *Client) runQueryWithDigests(ctx context.Context, parts []queryPart, digests *bidirectionalPager) error {
	if !digests.done {
		if err := c.sendGraphQL(withSplittable(ctx, true), "query", slices.Concat(parts, digests.listNextPages(c))); !isQueryTooLarge(err) {
			return err
		}
		digests.done = true
	}
	return c.runQuery(ctx, parts...)
}

const repositoryFields = "owner {login} name url isPrivate defaultBranchRef {name}"

type repositoryNode struct {
	Owner            struct{ Login string }
	Name, URL        string
	IsPrivate        bool
	DefaultBranchRef struct{ Name string }
}

// summaryNode is a listed issue or pull request. A query selects only the fields of its list.
type summaryNode struct {
	issueNode
	HeadRefName       string
	IsCrossRepository bool
}

// A bidirectionalPager pages through a connection from both ends, which halves the requests.
type bidirectionalPager struct {
	field, args, selection string
	labels                 []string
	found                  map[int]summaryNode
	total                  int
	after, before          string
	done                   bool
}

func newBidirectionalPager(field, args, selection string, labels []string) *bidirectionalPager {
	return &bidirectionalPager{field: field, args: args, selection: selection, labels: slices.Clone(labels), found: map[int]summaryNode{}}
}

// pagerResponse is a page from either end, or a label.
type pagerResponse struct {
	Name       string
	TotalCount int
	Nodes      []*summaryNode
	PageInfo   struct {
		HasNextPage            bool
		StartCursor, EndCursor string
	}
}

// buildStartPart counts the items, and starts the pager only if there are at least minCount.
func (p *bidirectionalPager) buildStartPart(c *Client, minCount int) queryPart {
	selection := fmt.Sprintf("%sHead: %[1]s(%s labels: %s) {totalCount}", p.field, p.args, formatLiteral(p.listLabelVariants()))
	return queryPart{field: c.selectInRepo(selection), decode: func(data json.RawMessage) error {
		var got map[string]pagerResponse
		err := json.Unmarshal(data, &got)
		p.total = got[p.field+"Head"].TotalCount
		p.done = p.total < minCount
		return err
	}}
}

// listNextPages selects the next page from the head and, if more than one page remains, one from the tail.
func (p *bidirectionalPager) listNextPages(c *Client) []queryPart {
	if p.done {
		return nil
	}
	var fields []string
	if p.after == "" {
		fields = append(fields, p.selectPage("Head", fmt.Sprint("first: ", pageSize)))
		for i, label := range p.labels {
			fields = append(fields, fmt.Sprintf("label%d: label(name: %s) {name}", i, formatLiteral(label)))
		}
	} else {
		fields = append(fields, p.selectPage("Head", fmt.Sprintf("first: %d, after: %s", pageSize, formatLiteral(p.after))))
	}
	if p.total-len(p.found) > pageSize {
		position := fmt.Sprint("last: ", pageSize)
		if p.before != "" {
			position += ", before: " + formatLiteral(p.before)
		}
		fields = append(fields, p.selectPage("Tail", position))
	}
	return []queryPart{{field: c.selectInRepo(strings.Join(fields, " ")), decode: func(data json.RawMessage) error {
		var got map[string]pagerResponse
		err := json.Unmarshal(data, &got)
		if p.addResponses(got); !p.done && len(p.found) >= maxListedItems {
			c.logf("There are %d %s to list; afk reads the oldest and the newest, %d in all.", p.total, p.field, len(p.found))
			p.done = true
		}
		return err
	}}}
}

func (p *bidirectionalPager) selectPage(end, position string) string {
	args := p.args + " orderBy: {field: CREATED_AT, direction: ASC}"
	if p.labels != nil {
		args += " labels: " + formatLiteral(p.listLabelVariants())
	}
	return fmt.Sprintf("%s%s: %[1]s(%[3]s %s) {totalCount pageInfo {hasNextPage startCursor endCursor} nodes {number createdAt %s}}",
		p.field, end, position, args, p.selection)
}

func (p *bidirectionalPager) addResponses(got map[string]pagerResponse) {
	head, tail := got[p.field+"Head"], got[p.field+"Tail"]
	if p.correctLabelCase(got) {
		return
	}
	overlaps := false
	for _, n := range slices.Concat(head.Nodes, tail.Nodes) {
		if n != nil {
			_, seen := p.found[n.Number]
			overlaps = overlaps || seen
			p.found[n.Number] = *n
		}
	}
	p.total = max(p.total, head.TotalCount) // issues that close during pagination must not end it early
	p.after, p.before = head.PageInfo.EndCursor, cmp.Or(tail.PageInfo.StartCursor, p.before)
	p.done = overlaps || !head.PageInfo.HasNextPage || len(head.Nodes) == 0 || len(p.found) >= p.total
}

// listLabelVariants adds each label in upper case, the most likely variant, to save a request.
func (p *bidirectionalPager) listLabelVariants() (all []string) {
	for _, label := range p.labels {
		all = append(all, label, strings.ToUpper(label))
	}
	return slices.Compact(all)
}

// correctLabelCase adopts the repository's letter case for each label, and reports whether the
// filter missed any. Label lookup is case-insensitive, but label filtering may not be.
func (p *bidirectionalPager) correctLabelCase(got map[string]pagerResponse) (changed bool) {
	for i := range p.labels {
		if name := got[fmt.Sprint("label", i)].Name; name != "" && !slices.Contains(p.listLabelVariants(), name) {
			p.labels[i], changed = name, true
		}
	}
	return changed
}

func (p *bidirectionalPager) listOldestFirst() []summaryNode {
	return slices.SortedFunc(maps.Values(p.found), func(a, b summaryNode) int {
		return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.Number, b.Number))
	})
}
