package gh

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
)

const (
	pageSize = 100
	// maxPages limits one connection of one issue or pull request. GitHub allows 2,500 comments.
	maxPages = 30
)

// A connectionQuery describes how to select one GraphQL connection.
type connectionQuery struct {
	field, args   string
	parentField   string // set if the connection is nested in a field of the node
	firstPageSize int    // later pages use pageSize
	selection     string
}

// String returns the selection for the first page.
func (q connectionQuery) String() string { return q.selectPage(fmt.Sprint("first: ", q.firstPageSize)) }

func (q connectionQuery) selectPage(position string) string {
	page := fmt.Sprintf("%s(%s %s) {pageInfo {hasNextPage endCursor} nodes {%s}}", q.field, position, q.args, q.selection)
	if q.parentField != "" {
		return q.parentField + " {" + page + "}"
	}
	return page
}

// decodePage decodes the connection in a node's JSON into page, which is unchanged if the connection is absent.
func (q connectionQuery) decodePage(data json.RawMessage, page any) error {
	for step := range strings.FieldsSeq(q.parentField + " " + q.field) {
		var object map[string]json.RawMessage
		if err := json.Unmarshal(data, &object); err != nil || object[step] == nil {
			return err
		}
		data = object[step]
	}
	return json.Unmarshal(data, page)
}

// connection holds the pages of a GraphQL connection that have been fetched.
type connection[T any] struct {
	Nodes    []*T // nil for a node that the token cannot access
	PageInfo struct {
		HasNextPage, HasPreviousPage bool
		EndCursor                    string
	}
}

func (c *connection[T]) iterateNodes(yield func(*T) bool) {
	for _, n := range c.Nodes {
		if n != nil && !yield(n) {
			return
		}
	}
}

// node identifies an object that has connections.
type node struct {
	ID   string
	Type string `json:"__typename"`
}

const nodeFields = "id __typename"

// buildNextPageQuery returns the part that appends the next page, or nil after the last page.
func (c *connection[T]) buildNextPageQuery(owner node, query connectionQuery, isIgnorable func(graphQLError) bool) []queryPart {
	if !c.PageInfo.HasNextPage {
		return nil
	}
	page := query.selectPage(fmt.Sprintf("first: %d, after: %s", pageSize, formatLiteral(c.PageInfo.EndCursor)))
	return []queryPart{{
		field:       fmt.Sprintf("node(id: %s) {... on %s {%s}}", formatLiteral(owner.ID), owner.Type, page),
		isIgnorable: isIgnorable,
		decode: func(data json.RawMessage) error {
			var next connection[T]
			err := query.decodePage(data, &next)
			c.Nodes, c.PageInfo = append(c.Nodes, next.Nodes...), next.PageInfo
			return err
		},
	}}
}

// fetchRemainingPages fetches the next pages of all connections together,
// until listNextPages returns none or maxPages is reached.
func (c *Client) fetchRemainingPages(ctx context.Context, listNextPages func() []queryPart) error {
	for range maxPages - 1 {
		parts := listNextPages()
		if len(parts) == 0 {
			break
		}
		if err := c.runQuery(ctx, parts...); err != nil {
			return err
		}
	}
	return nil
}
