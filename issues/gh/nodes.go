package gh

import (
	"cmp"
	"encoding/json"
	"strings"
	"time"

	"github.com/afk/afk/issues"
)

const actorFields = "{__typename login}"

type actorNode struct {
	Type  string `json:"__typename"`
	Login string
}

func (a actorNode) toActor() issues.Actor {
	if a.Type == "Mannequin" {
		return issues.Actor{} // an imported author, whose login may belong to a different user on this server
	}
	login, suffixed := strings.CutSuffix(a.Login, "[bot]")
	return issues.Actor{Login: login, IsBot: suffixed || a.Type == "Bot"}
}

func buildViewerPart(viewer *actorNode) queryPart {
	return queryPart{field: "viewer " + actorFields, decode: decodeInto(viewer)}
}

// One page is enough: GitHub allows 100 labels per issue.
const labelsField = "labels(first: 100) {nodes {name}}"

type labelsNode struct{ Nodes []struct{ Name string } }

func (l labelsNode) toLabels() (names issues.Labels) {
	for _, label := range l.Nodes {
		names = append(names, label.Name)
	}
	return names
}

const (
	commentMetadataFields = "fullDatabaseId createdAt publishedAt lastEditedAt isMinimized viewerDidAuthor" +
		" author " + actorFields + " editor " + actorFields
	commentFields = "url body " + commentMetadataFields
)

var commentsQuery = connectionQuery{field: "comments", firstPageSize: pageSize, selection: commentFields}

// commentNode is a comment, a review or an inline comment. A query selects only the fields of its kind.
type commentNode struct {
	FullDatabaseID                                    json.Number
	URL, Body, State, DiffHunk                        string
	CreatedAt, PublishedAt, SubmittedAt, LastEditedAt time.Time
	IsMinimized, ViewerDidAuthor                      bool
	Author, Editor                                    actorNode
}

func (n *commentNode) toComment(viewer issues.Actor) issues.Comment {
	id, _ := n.FullDatabaseID.Int64()
	c := issues.Comment{
		ID:          id,
		URL:         n.URL,
		Author:      n.Author.toActor(),
		Minimized:   n.IsMinimized,
		Body:        n.Body,
		PublishedAt: cmp.Or(n.SubmittedAt, n.PublishedAt, n.CreatedAt), // an inline comment is created as a draft, before it is visible
	}
	c.AuthoredByViewer = n.ViewerDidAuthor || c.Author.Login != "" && c.Author == viewer
	if !n.LastEditedAt.IsZero() {
		c.Editor = new(n.Editor.toActor())
	}
	return c
}

func convertComments(c connection[commentNode], viewer issues.Actor) (all []issues.Comment) {
	for n := range c.iterateNodes {
		all = append(all, n.toComment(viewer))
	}
	return all
}
