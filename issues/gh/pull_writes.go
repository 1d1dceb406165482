package gh

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/go-github/v60/github"

	"github.com/afk/afk/issues"
)

// OpenPull opens a pull request. If one is already open for the branch, it returns
// that one unchanged, with the same fields as FindPull. The error may wrap
// issues.ErrPullsForbidden or issues.ErrDraftsUnsupported.
func (c *Client) OpenPull(ctx context.Context, p issues.PullOptions) (issues.Pull, error) {
	owner, name := c.getOwnerAndName()
	find := func() (issues.Pull, bool, error) { return c.findNewestPull(ctx, p.Branch, "open") }
	pull, err := createOnce(ctx, c, func() (issues.Pull, error) {
		created, _, err := c.rest.PullRequests.Create(ctx, owner, name,
			&github.NewPullRequest{Title: &p.Title, Body: &p.Body, Head: &p.Branch, Base: &p.Base, Draft: &p.Draft})
		if containsAnyFold(getErrorMessage(err), "already exists") {
			if open, ok, err := find(); ok || err != nil {
				return open, err
			}
			return issues.Pull{}, fmt.Errorf("%w (it reports an open pull request but lists none)", errWriteUnconfirmed)
		} else if err != nil {
			return issues.Pull{}, err
		}
		return convertRESTPull(created), nil
	}, find)
	return pull, wrapError(err, "open the pull request", writePulls)
}

// FindPull returns the newest pull request from this repository's branch, in any
// state, or issues.ErrNotFound. Use LoadIssuesAndPulls for its comments, reviews,
// checks, conflicts and base commit.
func (c *Client) FindPull(ctx context.Context, branch string) (issues.Pull, error) {
	pull, ok, err := c.findNewestPull(ctx, branch, "all")
	if err == nil && !ok {
		return pull, fmt.Errorf("a pull request from %s was %w", branch, issues.ErrNotFound)
	}
	return pull, wrapError(err, "list the pull requests", writePulls)
}

func (c *Client) findNewestPull(ctx context.Context, branch, state string) (issues.Pull, bool, error) {
	owner, name := c.getOwnerAndName()
	pulls, _, err := c.rest.PullRequests.List(ctx, owner, name,
		&github.PullRequestListOptions{Head: owner + ":" + branch, State: state, Sort: "created", Direction: "desc"})
	for _, p := range pulls {
		// The head filter also matches the owner's forks, and is ignored if GitHub cannot parse it.
		if p.GetHead().GetRef() == branch && p.GetHead().GetRepo().GetID() == p.GetBase().GetRepo().GetID() {
			return convertRESTPull(p), true, nil
		}
	}
	return issues.Pull{}, false, err
}

func convertRESTPull(p *github.PullRequest) issues.Pull {
	pull := issues.Pull{
		Number:     p.GetNumber(),
		NodeID:     p.GetNodeID(),
		URL:        p.GetHTMLURL(),
		Title:      p.GetTitle(),
		Body:       p.GetBody(),
		State:      issues.PullState(p.GetState()),
		ClosedAt:   p.GetClosedAt().Time,
		Draft:      p.GetDraft(),
		BaseBranch: p.GetBase().GetRef(),
		HeadCommit: p.GetHead().GetSHA(),
		Labels:     listLabelNames(p.Labels),
	}
	if p.MergedAt != nil {
		pull.State = issues.PullMerged
	}
	return pull
}

// EditPull replaces a pull request's title and body.
func (c *Client) EditPull(ctx context.Context, n int, title, body string) error {
	owner, name := c.getOwnerAndName()
	_, _, err := c.rest.PullRequests.Edit(ctx, owner, name, n, &github.PullRequest{Title: &title, Body: &body})
	return wrapError(err, fmt.Sprintf("edit #%d", n), writePulls)
}

// SetDraft converts a pull request to a draft, or marks it ready for review. The error may wrap issues.ErrDraftsUnsupported.
func (c *Client) SetDraft(ctx context.Context, nodeID string, draft bool) error {
	mutation, action := "markPullRequestReadyForReview", "mark the pull request ready"
	if draft {
		mutation, action = "convertPullRequestToDraft", "convert the pull request to a draft"
	}
	err := c.sendGraphQL(ctx, "mutation", []queryPart{{
		field:  fmt.Sprintf("%s(input: {pullRequestId: %s}) {pullRequest {isDraft}}", mutation, formatLiteral(nodeID)),
		decode: func(json.RawMessage) error { return nil },
	}})
	return wrapError(err, action, writePulls+" and "+writeContents)
}

// RequestReviews requests reviews of pull request n from users and teams ("org/team").
// It skips bots and the token's own account, which GitHub rejects.
func (c *Client) RequestReviews(ctx context.Context, n int, loginsOrTeams []string) error {
	c.mu.Lock()
	self := c.viewer
	c.mu.Unlock()
	var users, teams github.ReviewersRequest
	for _, reviewer := range loginsOrTeams {
		if _, team, ok := strings.Cut(reviewer, "/"); ok {
			teams.TeamReviewers = append(teams.TeamReviewers, team)
		} else if !strings.HasSuffix(reviewer, "[bot]") && !strings.EqualFold(reviewer, self.String()) {
			users.Reviewers = append(users.Reviewers, reviewer)
		}
	}
	// Separate requests, since an inaccessible team fails the whole request.
	return errors.Join(c.sendReviewRequest(ctx, n, users), c.sendReviewRequest(ctx, n, teams))
}

func (c *Client) sendReviewRequest(ctx context.Context, n int, request github.ReviewersRequest) error {
	if len(request.Reviewers)+len(request.TeamReviewers) == 0 {
		return nil
	}
	owner, name := c.getOwnerAndName()
	_, _, err := c.rest.PullRequests.RequestReviewers(withIdempotent(ctx), owner, name, n, request)
	if len(request.TeamReviewers) > 0 && containsAnyFold(getErrorMessage(err), "could not resolve to a node") {
		return errors.New("the token cannot access teams. List users in `reviewers`, or use an App that can read the organisation's members")
	}
	return wrapError(err, fmt.Sprintf("request reviews of #%d", n), writePulls)
}

// CreateSignedCommit creates a commit that GitHub signs, and updates no ref.
// tree and parents must already exist in the repository.
func (c *Client) CreateSignedCommit(ctx context.Context, message, tree string, parents []string) (sha string, err error) {
	// GitHub signs a commit only if it specifies no author or committer.
	commit := &github.Commit{Message: &message, Tree: &github.Tree{SHA: &tree}}
	for _, parent := range parents {
		commit.Parents = append(commit.Parents, &github.Commit{SHA: &parent})
	}
	owner, name := c.getOwnerAndName()
	// A retry leaves at worst an unreferenced commit.
	created, _, err := c.rest.Git.CreateCommit(withIdempotent(ctx), owner, name, commit, nil)
	switch {
	case err != nil:
		return "", wrapError(err, "create a signed commit", writeContents)
	case created.GetTree().GetSHA() != tree,
		!slices.EqualFunc(created.Parents, parents, func(c *github.Commit, sha string) bool { return c.GetSHA() == sha }):
		return "", fmt.Errorf("GitHub's commit %s does not match the validated tree %s and its parents, so afk will not publish it", created.GetSHA(), tree)
	case !created.GetVerification().GetVerified():
		return "", fmt.Errorf("GitHub did not sign the commit (%s). It signs only for the job's token or an App: use one of those, or turn off sign-commits",
			shortenMessage(created.GetVerification().GetReason()))
	}
	return created.GetSHA(), nil
}
