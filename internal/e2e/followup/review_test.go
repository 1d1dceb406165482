package followup_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

var inlineComments = []ghtest.InlineComment{
	{Path: "greet.sh", Line: 1, Body: "Warmer:\r\n```suggestion\r\necho hello \"$1\"!\r\n```"},
	{Path: "tests/hello_test.sh", Line: 1, Body: "Is grep enough here?"},
}

func (s scenario) requireThreadLengths(lengths ...int) {
	s.t.Helper()
	var got []int
	for _, thread := range s.getPull().Threads {
		got = append(got, len(thread.Comments))
	}
	if fmt.Sprint(got) != fmt.Sprint(lengths) {
		s.t.Fatalf("comments per thread = %v; expected %v", got, lengths)
	}
}

// Also verifies that a follow-up finds the existing pull request, and its merge base after the base branch has advanced.
func TestReviewYieldsOneCommitAndOneReplyPerThread(t *testing.T) {
	s := newOpenPullScenario(t)
	before := s.getBranchTip()
	for i := range 8 {
		s.Maintainer.CommitFiles("main", "Other work", fileMap{"other": fmt.Sprint(i)})
	}
	_, ids := s.Maintainer.AddReview(pullNumber, "CHANGES_REQUESTED", "Mind the tone.", inlineComments...)
	s.Maintainer.AddComment(pullNumber, "And keep it short.")

	run := s.runWithScript("git diff --name-only main | sed 's/^/changed:/'; git checkout -qb elsewhere\n" + addExclamationScript +
		fmt.Sprintf("afk agent reply thread-%d 'Yes, grep is enough.'\n", ids[1]) + doneScript).RequireStatus("pr")

	harness.AssertContains(t, run.Stdout, "Mind the tone.", "And keep it short.", "`greet.sh`, line 1", "+echo hello \"$1\"", "```suggestion", "changed:greet.sh")
	harness.AssertNotContains(t, run.Stdout, "changed:other")
	s.assertParents(before)
	s.requireThreadLengths(2, 2)
	p := s.RequireSinglePull()
	assertEqual(t, "the head", p.Head, s.getBranchTip())
	harness.AssertContains(t, p.Threads[0].Comments[1].Body, "It now greets warmly.", p.Head[:7])
	harness.AssertContains(t, p.Threads[1].Comments[1].Body, "Yes, grep is enough.")
	assertEqual(t, "comments", len(p.Comments), 2)
	harness.AssertContains(t, p.Body, "Fixes #1", "It now greets warmly.", p.Head[:7])
	assertEqual(t, "reviews by afk that approve", strings.Contains(fmt.Sprint(p.Reviews), "APPROVED"), false)
	s.AssertLabels(issueNumber, "afk", "afk:review")
	s.assertIdle()

	s.Maintainer.ReplyToThread(ids[1], "Why, though?")
	run = s.runWithScript(doneScript).RequireStatus("pr")

	harness.AssertContains(t, run.Stdout, "Is grep enough here?", "Yes, grep is enough.", "Why, though?")
	harness.AssertNotContains(t, run.Stdout, "```suggestion", "Mind the tone.")
	s.requireThreadLengths(2, 4)
}

func TestSuggestionPromptIncludesLineRange(t *testing.T) {
	s := newIssueScenario(t)
	s.runWithScript(harness.FixScript + "printf 'a\\nb\\nc\\n' >page.html\n" + doneScript).RequireStatus("pr")
	s.Maintainer.AddReview(pullNumber, "COMMENTED", "", ghtest.InlineComment{Path: "page.html", StartLine: 2, Line: 3, Body: "```suggestion\n<!-- the list -->\n```"})

	harness.AssertContains(t, s.runWithScript(doneScript).RequireStatus("pr").Stdout, "`page.html`, lines 2 to 3", "<!-- the list -->")
}

func TestQuestionYieldsReplyWithoutCommit(t *testing.T) {
	s := newOpenPullScenario(t)
	before := s.getPull()
	id := s.Maintainer.AddComment(pullNumber, "Why not printf?")

	s.runWithScript(fmt.Sprintf("afk agent reply comment-%d 'Habit. Shall I add a note?'\n", id) + doneScript).RequireStatus("pr")

	harness.AssertContains(t, s.LastCommentBody(pullNumber), "Habit. Shall I add a note?", "made no code changes")
	if after := s.getPull(); after.Head != before.Head || after.Body != before.Body || after.Draft {
		t.Errorf("the pull request changed: %+v", after)
	}

	s.Maintainer.AddComment(pullNumber, "Yes, do that.")
	harness.AssertContains(t, s.runWithScript(addNoteScript+doneScript).RequireStatus("pr").Stdout, "Why not printf?", "Shall I add a note?", "Yes, do that.")
	s.assertParents(before.Head)
}

func TestNonActionableFeedbackStartsNoIteration(t *testing.T) {
	s := newOpenPullScenario(t)
	inline := ghtest.InlineComment{Path: "greet.sh", Line: 1, Body: "Change this."}
	s.Maintainer.AddReview(pullNumber, "APPROVED", "")
	s.Maintainer.AddReview(pullNumber, "APPROVED", "LGTM, thanks! 🎉\r\n")
	s.Maintainer.AddReview(pullNumber, "PENDING", "Not sent yet.", inline)
	s.Maintainer.AddReview(pullNumber, "DISMISSED", "Withdrawn.")
	_, ids := s.Maintainer.AddReview(pullNumber, "COMMENTED", "", inline)
	s.Maintainer.ResolveThread(ids[0])
	s.Maintainer.HideComment(s.Maintainer.AddComment(pullNumber, "Off topic."))
	for _, outsider := range []ghtest.User{s.GitHub.User("passer-by"), s.GitHub.User("triager").GrantRole("triage"), s.GitHub.User("critic[bot]")} {
		outsider.AddComment(pullNumber, "Outside words.")
		outsider.AddReview(pullNumber, "CHANGES_REQUESTED", "Outside words.", ghtest.InlineComment{Path: "greet.sh", Line: 1, Body: "Outside words."})
	}
	s.assertIdle()

	s.GitHub.User("passer-by").ReplyToThread(ids[0], "Outside words.")
	s.Maintainer.UnresolveThread(ids[0])
	run := s.runWithScript(addExclamationScript + doneScript).RequireStatus("pr")

	harness.AssertContains(t, run.Stdout, "Change this.")
	harness.AssertNotContains(t, run.Stdout, "Outside words.", "Not sent yet.", "Withdrawn.", "Off topic.")
}

// With a personal token, afk's replies have the maintainer as author and must not trigger another iteration.
func TestOwnRepliesAreIgnoredWithPersonalToken(t *testing.T) {
	s := newIssueScenario(t)
	s.SetEnv("GITHUB_TOKEN=" + s.Maintainer.CreateToken(0))
	s.Run().RequireStatus("pr")
	s.Maintainer.AddReview(pullNumber, "COMMENTED", "Two things.", inlineComments...)

	s.runWithScript(addExclamationScript + doneScript).RequireStatus("pr")

	s.requireThreadLengths(2, 2)
	s.assertIdle()
	s.SetEnv("GITHUB_TOKEN=" + s.GitHub.Token) // afk must still recognize its earlier replies
	s.assertIdle()

	s.Maintainer.AddComment(pullNumber, "> "+strings.ReplaceAll(s.LastCommentBody(pullNumber), "\n", "\n> ")+"\n\nAre you sure?")
	harness.AssertContains(t, s.runWithScript(doneScript).RequireStatus("pr").Stdout, "Are you sure?")
}

func TestKillBetweenRepliesCreatesNoDuplicates(t *testing.T) {
	s := newOpenPullScenario(t)
	before := s.getBranchTip()
	s.Maintainer.AddReview(pullNumber, "COMMENTED", "Two things.", inlineComments...)
	s.setAgentScript(addExclamationScript + doneScript)
	run, started := s.PrepareCommand("run"), make(chan struct{})
	remove := s.GitHub.AddInterceptor(func(w http.ResponseWriter, r ghtest.Request, serve func(http.ResponseWriter)) {
		if serve(w); strings.HasSuffix(r.Path, "/replies") {
			<-started
			_ = run.Process.Kill() // the thread lengths verify the kill
		}
	})
	run.Start()
	close(started)
	run.Wait()
	remove()
	s.requireThreadLengths(2, 1)

	harness.AssertNotContains(t, s.runWithScript("echo AGAIN\n"+doneScript).RequireStatus("pr").Stdout, "AGAIN")

	s.assertParents(before)
	s.requireThreadLengths(2, 2)
	assertEqual(t, "comments", len(s.getPull().Comments), 1)
	s.AssertLabels(issueNumber, "afk", "afk:review")
}

func TestFeedbackAddedOrDeletedDuringRunIsHandled(t *testing.T) {
	s := newOpenPullScenario(t)
	_, ids := s.Maintainer.AddReview(pullNumber, "COMMENTED", "", inlineComments...)
	deletedComment := s.Maintainer.AddComment(pullNumber, "Rewrite it in Rust.")

	s.runWithConcurrentAction(func() {
		s.Maintainer.DeleteComment(deletedComment)
		s.Maintainer.DeleteComment(ids[0])
		s.Maintainer.ReplyToThread(ids[1], "One more thing.")
	}, addExclamationScript+doneScript).RequireStatus("pr")

	s.requireThreadLengths(3)
	assertEqual(t, "comments", len(s.getPull().Comments), 0)
	harness.AssertContains(t, s.runWithScript(doneScript).RequireStatus("pr").Stdout, "One more thing.")
	s.requireThreadLengths(4)
}

func TestTrustedBotReviewsAreLimitedToThreeRounds(t *testing.T) {
	s := newOpenPullScenario(t, "AFK_TRUSTED_BOTS=Critic[bot]")
	reviewBot, nit := s.GitHub.User("critic[bot]"), ghtest.InlineComment{Path: "greet.sh", Line: 1, Body: "A nit."}
	for range 3 {
		reviewBot.AddReview(pullNumber, "COMMENTED", "", nit)
		s.runWithScript(addNoteScript + doneScript).RequireStatus("pr")
	}
	_, ids := reviewBot.AddReview(pullNumber, "COMMENTED", "", nit)

	s.Run().RequireStatus("idle")

	harness.AssertContains(t, s.LastCommentBody(pullNumber), "3 rounds of review by bots")
	s.requireThreadLengths(2, 2, 2, 1)

	s.Maintainer.ReplyToThread(ids[0], "It has a point.")
	reviewBot.ReplyToThread(ids[0], "I do.")
	harness.AssertContains(t, s.Run().RequireStatus("pr").Stdout, "A nit.", "It has a point.")
	s.requireThreadLengths(2, 2, 2, 4)
	s.assertIdle()
}

func TestImageAttachmentsAreDownloadedForAgent(t *testing.T) {
	const png = "\x89PNG\r\n\x1a\n"
	const printImagesScript = "grep -o '^/.* is http' \"$AFK_PROMPT_FILE\" | cut -d' ' -f1 | while read -r f; do echo \"${f##*.}:$(tail -c +9 \"$f\")\"; done\n"
	t.Parallel()
	s := scenario{harness.New(t, ghtest.Config{Private: true}, harness.SampleProject()), t}
	attachImage := func(name string) string { return "![a screenshot](" + s.GitHub.AddAttachment([]byte(png+name)) + ")\n" }
	s.Maintainer.CreateIssue("Fix the greeting", attachImage("in-the-issue")+"![elsewhere]("+s.GitHub.URL+"/elsewhere.png)", "afk")
	s.Maintainer.AddComment(issueNumber, `<img width="80" src="`+s.GitHub.AddAttachment([]byte(png+"in-a-comment"))+`">`+"\n\n"+attachImage(strings.Repeat("huge", 3<<20)))
	s.GitHub.User("passer-by").AddComment(issueNumber, attachImage("by-an-outsider"))

	run := s.runWithScript(printImagesScript + harness.FixScript + doneScript).RequireStatus("pr")

	harness.AssertContains(t, run.Stdout, "png:in-the-issue", "png:in-a-comment", "exceeds the limit")
	harness.AssertNotContains(t, run.Stdout, "by-an-outsider", "png:huge")
	assertEqual(t, "requests for a non-attachment URL", len(s.GitHub.Requests(ghtest.MatchEndpoint("GET", "/elsewhere.png"))), 0)

	_, ids := s.Maintainer.AddReview(pullNumber, "COMMENTED", "", ghtest.InlineComment{Path: "greet.sh", Line: 1, Body: attachImage("in-a-thread")})
	s.Maintainer.ReplyToThread(ids[0], "See above.")
	harness.AssertContains(t, s.runWithScript(printImagesScript+doneScript).RequireStatus("pr").Stdout, "png:in-a-thread")
}

func TestPullBodyUpdatePreservesUserEdits(t *testing.T) {
	s := newOpenPullScenario(t)
	edited := "Ticket ABC-1\n\n" + strings.Replace(s.getPull().Body, "## Validation results", "I tried it too.\n\n## Validation results", 1) + "\n\n- [ ] tell support"
	s.Maintainer.EditBody(pullNumber, strings.ReplaceAll(strings.ReplaceAll(edited, "<!-- afk:end -->", ""), "\n", "\r\n"))
	s.Maintainer.SetTitle(pullNumber, "A better title")
	s.Maintainer.SetDraft(pullNumber, true)
	s.Maintainer.AddComment(pullNumber, "Warmer, please.")

	s.runWithScript(addExclamationScript + doneScript).RequireStatus("pr")

	p := s.getPull()
	harness.AssertContains(t, p.Body, "It now greets warmly.", "I tried it too.", "- [ ] tell support")
	if !strings.HasPrefix(p.Body, "Ticket ABC-1") || strings.Count(p.Body, "## Validation results") != 1 || p.Title != "A better title" || !p.Draft {
		t.Errorf("title = %q, draft = %v; expected the user's edits and one generated section:\n%s", p.Title, p.Draft, p.Body)
	}
}

// There are more pull requests than permitted requests, so one request per pull request fails the test.
func TestRequestCountIsBoundedWithIdlePulls(t *testing.T) {
	s := newIssueScenario(t, "AFK_VERIFY=true")
	for range 4 {
		s.CreateIssue()
	}
	s.Run("--loop")
	assertEqual(t, "pull requests", len(s.GitHub.Pulls()), 5)
	for i, p := range s.GitHub.Pulls() {
		s.Maintainer.AddReview(p.Number, "APPROVED", "Looks good.")
		s.GitHub.User(fmt.Sprint("passer-by-", i)).AddComment(p.Number, "When will this merge?")
		s.GitHub.AddCheck(ghtest.Check{Commit: p.Head, Workflow: "CI", Name: "test", State: "success"})
	}
	s.GitHub.UpdateSettings(func(settings *ghtest.Settings) { settings.MergeableUnknown = true })
	before := len(s.GitHub.Requests(ghtest.Request.IsAPI))

	s.assertIdle()

	if requests := s.GitHub.Requests(ghtest.Request.IsAPI)[before:]; len(requests) > 4 {
		t.Errorf("%d requests; expected at most 4: %v", len(requests), requests)
	}
}
