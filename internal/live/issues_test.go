package live_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/afk/afk/issues"
	"github.com/afk/afk/issues/gh"
)

func checkMaxTextLengths(t *testing.T, s *scratchRepository) {
	long := strings.Repeat("é", 65536) // the limit is in characters, not bytes
	n := s.createIssue(t, strings.Repeat("é", 256), long, strings.Repeat("l", 50))
	_, err := s.CreateComment(t.Context(), n, long, "é")
	requireNoError(t, err)
	waitUntil(t, func() error {
		got := s.loadIssue(t, n)
		return errorUnless(got.Body == long && len(got.Comments) == 1 && got.Comments[0].Body == long && got.Comments[0].AuthoredByViewer,
			"body length = %d bytes, comments = %.80v; expected both untruncated", len(got.Body), got.Comments)
	})
}

func checkAddLabelsCreatesLabel(t *testing.T, s *scratchRepository) {
	n, label := s.createIssue(t, "A new label", ""), generateUniqueName()
	requireNoError(t, s.AddLabels(t.Context(), n, label))
	s.callREST(t, "GET", "/labels/"+label, nil, nil)
	waitUntil(t, func() error {
		got := s.loadIssue(t, n).LabelEvents
		return errorUnless(len(got) == 1 && got[0].Label == label && got[0].Actor == s.viewer, "label events = %+v; expected one by %s", got, s.viewer)
	})
}

func checkLabelsCaseInsensitive(t *testing.T, s *scratchRepository) {
	label := generateUniqueName()
	n := s.createIssue(t, "A label with a capital", "", "L"+label[1:]) // a capitalisation that afk does not query explicitly
	waitUntil(t, func() error {
		listing, err := s.ListRepository(t.Context(), issues.ListScope{IssueLabels: []string{label}})
		requireNoError(t, err)
		return errorUnless(len(listing.OpenIssues) == 1 && listing.OpenIssues[0].Number == n, "listed issues = %+v; expected only #%d", listing.OpenIssues, n)
	})
}

func checkEditHistoryHasFullText(t *testing.T, s *scratchRepository) {
	texts := []string{"one\nkept", "two\nkept", "three\nkept"}
	n := s.createIssue(t, "Before", texts[0])
	if got := s.loadIssue(t, n).BodyRevisions; len(got) > 0 {
		t.Errorf("revisions of an unedited issue = %+v; expected none", got)
	}
	for _, text := range texts[1:] {
		s.callREST(t, "PATCH", fmt.Sprint("/issues/", n), jsonObject{"title": "After", "body": text}, nil)
	}
	waitUntil(t, func() error {
		got := s.loadIssue(t, n)
		complete := slices.EqualFunc(got.BodyRevisions, texts, func(r issues.BodyRevision, text string) bool { return r.Body == text && r.Editor == s.viewer })
		ordered := slices.IsSortedFunc(got.BodyRevisions, func(a, b issues.BodyRevision) int { return a.EditedAt.Compare(b.EditedAt) })
		return errorUnless(complete && ordered && got.BodyRevisions[0].EditedAt.Equal(got.CreatedAt) && len(got.RenameEvents) == 1 && got.RenameEvents[0].PreviousTitle == "Before",
			"created at %v, revisions = %+v, renames = %+v; expected 3 full texts, oldest first, and 1 rename", got.CreatedAt, got.BodyRevisions, got.RenameEvents)
	})
}

// checkDigestHasRecentHistory exceeds the 30 label events and 20 comments of a digest.
func checkDigestHasRecentHistory(t *testing.T, s *scratchRepository) {
	var labels []string
	for i := range 30 {
		labels = append(labels, fmt.Sprint("live-filler-", i))
	}
	n, label := s.createIssue(t, "A long history", "", labels...), generateUniqueName()
	var commentIDs []int64
	for i := range 21 {
		sleepBetweenWrites()
		comment, err := s.CreateComment(t.Context(), n, fmt.Sprint(label, i), fmt.Sprint(label, i))
		requireNoError(t, err)
		commentIDs = append(commentIDs, comment.ID)
	}
	requireNoError(t, s.AddLabels(t.Context(), n, label))
	waitUntil(t, func() error {
		listing, err := s.ListRepository(t.Context(), issues.ListScope{IssueLabels: []string{label}, DigestLabels: []string{label}})
		requireNoError(t, err)
		if len(listing.OpenIssues) != 1 || listing.OpenIssues[0].Digest == nil {
			return fmt.Errorf("listed issues = %+v; expected only #%d, with a digest", listing.OpenIssues, n)
		}
		got := listing.OpenIssues[0].Digest
		events := got.Issue.LabelEvents
		hasRecentComments := slices.EqualFunc(got.Issue.Comments, commentIDs[1:], func(c issues.Comment, id int64) bool { return c.ID == id })
		return errorUnless(hasRecentComments && len(events) == 30 && events[29].Label == label && !got.HasAllComments && !got.HasAllLabelEvents,
			"digest = %+v; expected the last 20 comments and 30 label events, oldest first, marked as incomplete", got)
	})
}

func checkFormLabelLacksWriteAccess(t *testing.T, s *scratchRepository) {
	got := s.loadIssue(t, s.parseEnvNumber(t, "AFK_LIVE_FORM_ISSUE"))
	if len(got.LabelEvents) == 0 {
		t.Fatal("the issue has no labeled event")
	}
	labeler := got.LabelEvents[0].Actor
	t.Logf("Issue author: %s. Actor of the first label: %s.", got.Author, labeler)
	hasWriteAccess, err := s.CheckWriteAccess(t.Context(), []issues.Actor{labeler})
	requireNoError(t, err)
	requireNoError(t, errorUnless(!hasWriteAccess[labeler], "the label's actor has write access, so an issue form could trigger work"))
}

// newWriteAccessCheck covers both lookups: REST for one user, and GraphQL's collaborators(login:) for several.
func newWriteAccessCheck(variable string) func(*testing.T, *scratchRepository) {
	return func(t *testing.T, s *scratchRepository) {
		collaborator, outsider := issues.Actor{Login: s.lookupEnv(variable)}, issues.Actor{Login: "octocat"}
		for _, actors := range [][]issues.Actor{{collaborator}, {outsider}, {collaborator, outsider}} {
			client, err := gh.New(s.config) // a new client has no cached permissions
			requireNoError(t, err)
			got, err := client.CheckWriteAccess(t.Context(), actors)
			requireNoError(t, err)
			requireNoError(t, errorUnless(got[collaborator] == slices.Contains(actors, collaborator) && !got[outsider], "write access of %v = %v; expected it only for %v", actors, got, collaborator))
		}
	}
}

func checkAttachmentDownload(t *testing.T, s *scratchRepository) {
	config := s.config
	config.Log = func(line string) { t.Log(line) }
	client, err := gh.New(config)
	requireNoError(t, err)
	n := s.parseEnvNumber(t, "AFK_LIVE_PICTURE_ISSUE")
	body := s.loadIssue(t, n).Body
	images, err := client.DownloadImages(t.Context(), n, body)
	requireNoError(t, err)
	requireNoError(t, errorUnless(len(images) > 0, "no image was downloaded from %q; see the hosts in issues/gh/images.go", body))
}
