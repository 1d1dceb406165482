package gh

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/google/go-github/v60/github"

	"github.com/afk/afk/issues"
)

// CreateComment posts on issue or pull request n, exactly once. marker is a
// substring of body that distinguishes it from the viewer's other comments on n.
func (c *Client) CreateComment(ctx context.Context, n int, body, marker string) (issues.Comment, error) {
	owner, name := c.getOwnerAndName()
	comment, err := createOnce(ctx, c, func() (issues.Comment, error) {
		created, _, err := c.rest.Issues.CreateComment(ctx, owner, name, n, &github.IssueComment{Body: &body})
		return convertOwnComment(created), err
	}, func() (issues.Comment, bool, error) {
		found, pulls, err := c.LoadIssuesAndPulls(ctx, []int{n}, []int{n})
		if err == nil && len(found)+len(pulls) == 0 {
			err = fmt.Errorf("#%d was %w", n, issues.ErrNotFound)
		}
		comment, ok := findOwnComment(slices.Concat(found[n].Comments, pulls[n].Comments), marker)
		return comment, ok, err
	})
	return comment, wrapError(err, fmt.Sprintf("comment on #%d", n), writeIssuesAndPulls)
}

// CreateReply is like CreateComment, for the review thread that starts with firstCommentID.
func (c *Client) CreateReply(ctx context.Context, pull int, firstCommentID int64, body, marker string) (issues.Comment, error) {
	comment, err := createOnce(ctx, c, func() (issues.Comment, error) {
		var created github.IssueComment // a reply has the same fields
		path := fmt.Sprintf("pulls/%d/comments/%d/replies", pull, firstCommentID)
		_, err := c.sendRepoRequest(ctx, http.MethodPost, path, map[string]string{"body": body}, &created)
		return convertOwnComment(&created), err
	}, func() (issues.Comment, bool, error) {
		_, pulls, err := c.LoadIssuesAndPulls(ctx, nil, []int{pull})
		if err != nil {
			return issues.Comment{}, false, err
		}
		for _, thread := range pulls[pull].Threads {
			if thread.Comments[0].ID == firstCommentID {
				comment, ok := findOwnComment(thread.Comments, marker)
				return comment, ok, nil
			}
		}
		return issues.Comment{}, false, fmt.Errorf("the thread was %w", issues.ErrNotFound)
	})
	return comment, wrapError(err, fmt.Sprintf("reply to a review of #%d", pull), writePulls)
}

// EditComment replaces the text of a comment on an issue or pull request.
func (c *Client) EditComment(ctx context.Context, id int64, body string) error {
	owner, name := c.getOwnerAndName()
	_, _, err := c.rest.Issues.EditComment(ctx, owner, name, id, &github.IssueComment{Body: &body})
	return wrapError(err, fmt.Sprint("edit comment ", id), writeIssuesAndPulls)
}

// CloseIssue closes issue n as completed.
func (c *Client) CloseIssue(ctx context.Context, n int) error {
	owner, name := c.getOwnerAndName()
	closed := &github.IssueRequest{State: new("closed"), StateReason: new("completed")}
	_, _, err := c.rest.Issues.Edit(ctx, owner, name, n, closed)
	return wrapError(err, fmt.Sprintf("close #%d", n), writeIssues)
}

// createOnce creates a resource without duplicating it. After errWriteUnconfirmed
// it backs off and calls find before it retries create.
func createOnce[T any](ctx context.Context, c *Client, create func() (T, error), find func() (T, bool, error)) (T, error) {
	var zero T
	for retries := c.newRetryBudget(); ; {
		created, err := create()
		if err == nil {
			return created, nil
		} else if !errors.Is(err, errWriteUnconfirmed) {
			return zero, err
		}
		retryErr := retries.waitAfterFailure(ctx, unwrapURLError(err))
		if found, ok, err := find(); ok || err != nil {
			return found, err
		}
		if retryErr != nil {
			return zero, retryErr
		}
	}
}

func findOwnComment(comments []issues.Comment, marker string) (issues.Comment, bool) {
	for _, comment := range slices.Backward(comments) {
		if comment.AuthoredByViewer && strings.Contains(comment.Body, marker) {
			return comment, true
		}
	}
	return issues.Comment{}, false
}

func convertOwnComment(created *github.IssueComment) issues.Comment {
	author := actorNode{Type: created.GetUser().GetType(), Login: created.GetUser().GetLogin()}
	return issues.Comment{
		ID: created.GetID(), URL: created.GetHTMLURL(), Author: author.toActor(), AuthoredByViewer: true, Body: created.GetBody(), PublishedAt: created.GetCreatedAt().Time,
	}
}

// maxConsistencyRetries limits retries of a write to a new pull request that GitHub has not replicated yet.
const maxConsistencyRetries = 2

// AddLabels adds labels to issue or pull request n.
func (c *Client) AddLabels(ctx context.Context, n int, names ...string) error {
	owner, name := c.getOwnerAndName()
	for retries := c.newRetryBudget(); ; {
		_, _, err := c.rest.Issues.AddLabelsToIssue(withIdempotent(ctx), owner, name, n, names)
		if getStatusCode(err) != http.StatusUnprocessableEntity || retries.failureCount == maxConsistencyRetries {
			return wrapError(err, fmt.Sprintf("label #%d", n), writeIssuesAndPulls)
		}
		if err := retries.waitAfterFailure(ctx, err); err != nil {
			return err
		}
	}
}

// RemoveLabel removes label from issue or pull request n, if present.
func (c *Client) RemoveLabel(ctx context.Context, n int, label string) error {
	owner, name := c.getOwnerAndName()
	_, err := c.rest.Issues.RemoveLabelForIssue(ctx, owner, name, n, url.PathEscape(label))
	if getStatusCode(err) == http.StatusNotFound {
		return nil
	}
	return wrapError(err, fmt.Sprintf("remove the label %q from #%d", label, n), writeIssuesAndPulls)
}

// HasLabel reports whether the repository has a label, in any letter case.
func (c *Client) HasLabel(ctx context.Context, label string) (bool, error) {
	owner, name := c.getOwnerAndName()
	_, _, err := c.rest.Issues.GetLabel(ctx, owner, name, url.PathEscape(label))
	if getStatusCode(err) == http.StatusNotFound {
		return false, nil
	}
	return err == nil, wrapError(err, fmt.Sprintf("look up the label %q", label), writeIssues)
}

// CreateLabel creates a label. An existing label is left unchanged.
func (c *Client) CreateLabel(ctx context.Context, label, colour, description string) error {
	owner, name := c.getOwnerAndName()
	_, _, err := c.rest.Issues.CreateLabel(withIdempotent(ctx), owner, name, &github.Label{Name: &label, Color: &colour, Description: &description})
	if containsAnyFold(getErrorMessage(err), "already_exists") {
		return nil
	}
	return wrapError(err, fmt.Sprintf("create the label %q", label), writeIssues)
}

func listLabelNames(labels []*github.Label) (names issues.Labels) {
	for _, l := range labels {
		names = append(names, l.GetName())
	}
	return names
}
