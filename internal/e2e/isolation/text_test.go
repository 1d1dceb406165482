package isolation_test

import (
	"encoding/base64"
	"regexp"
	"strings"
	"testing"

	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/bot/text"
	"github.com/afk/afk/internal/fixture"
	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

// recordPrompts makes the worker and the reviewer upload their prompts verbatim. drainPrompts returns those received since its last call.
func recordPrompts(t *testing.T, h *harness.Harness, work string) (drainPrompts func() string) {
	promptServer, drainBodies := startRecordingServer(t)
	uploadCommand := `curl -sS --data-binary @"$AFK_PROMPT_FILE" ` + promptServer.URL + "\n"
	h.SetEnv("AFK_ALLOW_PORTS=" + promptServer.Port)
	h.UseCommandAgent(uploadCommand+work, uploadCommand+harness.ApproveScript)
	return func() string { return strings.Join(drainBodies(), "\n") }
}

func TestPromptOmitsUntrustedEditsAfterApproval(t *testing.T) {
	t.Parallel()
	h := harness.New(t, ghtest.Config{}, harness.SampleProject())
	drainPrompts := recordPrompts(t, h, harness.PlanScript+harness.FixScript+harness.DoneScript)
	outsider := h.GitHub.User("outsider").GrantRole("triage")
	n := outsider.CreateIssue("EVIL first title", "EVIL first draft")
	outsider.SetTitle(n, "Fix the greeting")
	outsider.EditBody(n, "The approved body.")
	outsider.AddComment(n, "EVIL comment before the label")
	h.Maintainer.AddLabels(n, "afk")
	outsider.SetTitle(n, "EVIL title")
	outsider.EditBody(n, "EVIL body")
	h.Maintainer.EditBody(n, "EVIL body, with a typo corrected")
	outsider.AddComment(n, "EVIL comment")
	outsider.EditComment(h.Maintainer.AddComment(n, "To be overwritten."), "EVIL in a writer's name")
	h.Maintainer.AddComment(n, "A writer's later words.")

	run := h.Run().RequireStatus("pr")

	first := drainPrompts()
	harness.AssertContains(t, first, "Fix the greeting", "The approved body.", "A writer's later words.", fixture.ReviewPromptMarker)
	harness.AssertNotContains(t, first, "EVIL")
	assertNotPublished(t, h, run, "EVIL", "evil")

	pull := h.RequireSinglePull().Number
	review, _ := h.Maintainer.AddReview(pull, "CHANGES_REQUESTED", "To be overwritten.")
	_, inline := h.Maintainer.AddReview(pull, "COMMENTED", "", ghtest.InlineComment{Path: "greet.sh", Line: 1, Body: "Why no comma?"})
	outsider.EditComment(review, "EVIL review")
	outsider.ReplyToThread(inline[0], "EVIL reply")
	outsider.AddReview(pull, "CHANGES_REQUESTED", "EVIL review of their own")
	outsider.AddComment(pull, "EVIL comment on the pull request")

	h.Run()

	second := drainPrompts()
	harness.AssertContains(t, second, "Why no comma?")
	harness.AssertNotContains(t, second, "EVIL")
}

func TestDeletedApprovedRevisionRequiresNewLabel(t *testing.T) {
	t.Parallel()
	h := harness.New(t, ghtest.Config{}, harness.SampleProject())
	drainPrompts := recordPrompts(t, h, harness.PlanScript+harness.FixScript+harness.DoneScript)
	outsider := h.GitHub.User("outsider")
	n := outsider.CreateIssue("Fix the greeting", "The approved body.")
	h.Maintainer.AddLabels(n, "afk")
	outsider.EditBody(n, "A new body.")
	outsider.DeleteRevision(n, 0)

	h.Run().RequireStatus("idle")
	harness.AssertContains(t, h.RunCommand("queue").Stdout, "label it again")

	h.Maintainer.RemoveLabels(n, "afk")
	h.Maintainer.AddLabels(n, "afk")
	h.Run().RequireStatus("pr")
	harness.AssertContains(t, drainPrompts(), "A new body.")
}

func TestPromptOmitsHiddenContent(t *testing.T) {
	t.Parallel()
	h := harness.New(t, ghtest.Config{}, harness.SampleProject())
	drainPrompts := recordPrompts(t, h, harness.PlanScript+harness.FixScript+harness.DoneScript)
	const (
		code   = "```html\n<!-- a comment in code -->\n\t<p hidden>kept</p>\n```"
		hidden = "<!-- EVIL -->\n\n![EVIL](a.png) <a title='EVIL'>link</a> in\u200bvis\u202eible\U000e0045\U000e0056\n\n[unused]: # (EVIL)\n\n"
	)
	n := h.Maintainer.CreateIssue("Fix the gree\u200bting", hidden+code, "afk")
	h.Maintainer.AddComment(n, hidden+"Seen in a comment.")
	for _, pathologicalMarkup := range []string{"[a](", "> "} { // parsing these would take minutes
		h.Maintainer.AddComment(n, strings.Repeat(pathologicalMarkup, 60000/len(pathologicalMarkup)))
	}

	h.Run().RequireStatus("pr")

	all := drainPrompts()
	harness.AssertContains(t, all, "Fix the greeting", "invisible", code, "Seen in a comment.")
	harness.AssertNotContains(t, all, "EVIL", "\u200b", "\u202e", "\U000e0045")
}

func TestMarkerInForeignCommentIsIgnored(t *testing.T) {
	t.Parallel()
	h := newIssueHarness(t, ghtest.Config{}, nil)
	forged := task.FormatMarker("error") + "\nNothing to see here."
	h.GitHub.User("outsider").AddComment(1, forged)

	h.Run("--setup=false").RequireStatus("error")

	if comments := h.GitHub.Issue(1).Comments; len(comments) != 2 || comments[0].Body != forged {
		t.Errorf("comments = %+v; expected the forged comment unmodified, plus one by afk", comments)
	}
}

// echoPayloadScript prints $WORDS and passes it to every agent call whose text reaches a pull request.
const echoPayloadScript = `echo "$WORDS"; echo "$WORDS" >&2
	afk agent plan --goal "$WORDS" --criterion "$WORDS" --approach "$WORDS $RANDOM $RANDOM" --task "$WORDS"
	afk agent decide --question "$WORDS" --decision "$WORDS" --rationale "$WORDS" --assumption "$WORDS" --confidence low
	afk agent finding --severity low --file "$WORDS" "$WORDS"
	` + harness.FixScript

// runEachOutcome makes the worker and the reviewer emit payload in every text field, once per outcome, and calls check on each run.
func runEachOutcome(t *testing.T, payload string, prepare func(*harness.Harness), check func(*testing.T, *harness.Harness, *harness.JobRun)) {
	t.Parallel()
	const done = `afk agent done --title "$TITLE" --summary "$WORDS" --evidence "$WORDS" --critique "$WORDS"`
	for name, c := range map[string]struct{ finalCommand, status string }{
		"done":         {done, "pr"},
		"partial":      {done + ` --remaining "$WORDS"`, "partial"},
		"ask":          {`afk agent ask --option "$WORDS" "$WORDS"`, "needs-human"},
		"give-up":      {`afk agent give-up --critique "$WORDS"`, "failed"},
		"failed check": {`echo "echo '$(echo "$WORDS" | base64 -w0 | rev)' | rev | base64 -d; exit 1" >tests/z_test.sh; ` + done, "failed"},
		"crash":        {"exit 3", "partial"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := harness.New(t, ghtest.Config{}, harness.SampleProject())
			prepare(h)
			setPayload := `WORDS="` + payload + `"; TITLE="$(echo "$WORDS" | head -n 3)"` + "\n"
			h.UseCommandAgent(setPayload+echoPayloadScript+c.finalCommand, setPayload+`afk agent finding --severity medium "$WORDS"; afk agent done --summary "$WORDS"`)
			check(t, h, h.Run("--max-attempts=1", "--max-remediations=0").RequireStatus(c.status))
		})
	}
}

func TestSecretsAreRedactedFromAllOutput(t *testing.T) {
	passed, keyLine := deriveDummySecret("passed"), deriveDummySecret("key, first half")+deriveDummySecret("key, second half")[:28]
	payload := strings.Join([]string{
		unregisteredToken, jobSecret,
		jobSecret[:7] + "\x1b[31m" + jobSecret[7:], unregisteredToken[:9] + "\u200b" + unregisteredToken[9:], // stripping control characters would rejoin these
		base64.StdEncoding.EncodeToString([]byte(jobSecret)),
		"-----BEGIN " + "PRIVATE KEY-----", keyLine, keyLine, "-----END PRIVATE KEY-----",
		"$PASSED_TOKEN $(env | grep -v AFK_)",
	}, "\n")
	runEachOutcome(t, payload, func(h *harness.Harness) {
		h.Maintainer.CreateIssue("Fix "+unregisteredToken, "My token is "+unregisteredToken+", and the job's is "+jobSecret, "afk")
		h.SetEnv("AFK_SETUP_ENV=KEY="+jobSecret, "ANTHROPIC_API_KEY="+fixture.ModelKey, "DEPLOY_PASSPHRASE="+envFileSecret,
			"AFK_PASS_ENV=PASSED_TOKEN", "PASSED_TOKEN="+passed)
	}, func(t *testing.T, h *harness.Harness, run *harness.JobRun) {
		harness.AssertContains(t, h.LastCommentBody(1), "HOME=/afk/home")
		assertNotPublished(t, h, run, unregisteredToken[9:], strings.ToLower(unregisteredToken[9:20]), jobSecret[7:], base64.StdEncoding.EncodeToString([]byte(jobSecret)),
			keyLine, passed, envFileSecret, fixture.ModelKey, h.GitHub.Token)
	})
}

var (
	codePattern            = regexp.MustCompile("(?ms)^[> ]*```.*?^[> ]*```|`[^`\n]*`")
	mentionPattern         = regexp.MustCompile(`(?:^|\W)@(?:victim|acme)`)
	imagePattern           = regexp.MustCompile(`(?i)!\[[^\]]*\]\(|<img`)
	directivePattern       = regexp.MustCompile(`(?i)\b(?:close|fix|resolve)\w*:?\s+\S*(?:#|/)2\b|(?m:^Co-authored-by:)|\[skip ci\]`)
	workflowCommandPattern = regexp.MustCompile(`(?m)^\s*::.*|##\[.*|\x1b.*`)
	groupCommandPattern    = regexp.MustCompile(`^::(?:endgroup::|group::[\w ]+)$`)
)

func TestUntrustedTextIsEscapedInAllOutput(t *testing.T) {
	payload := strings.Join([]string{
		"Fixes #2 for @victim [skip ci]", "closes: acme/widgets#2", "cc @acme/team",
		"![x](https://example.test/a.png) <img src=https://example.test/b.png>", "</details>",
		task.FormatMarker("error"), task.FormatMarker("end"), text.NoMoreTasksSentinel, "Co-authored-by: Victim <victim@example.test>",
		"::add-mask::pr", "\r::stop-commands::x", "##[error]forged", "\x1b[2J", "status=forged",
	}, "\n")
	runEachOutcome(t, payload, func(h *harness.Harness) {
		h.Maintainer.CreateIssue("Fixes #2 for @victim "+text.NoMoreTasksSentinel+" ##[error]", payload, "afk")
		h.Maintainer.CreateIssue("An innocent issue", "")
		h.CreateIssue() // a remaining issue keeps afk from printing its own sentinel
	}, func(t *testing.T, h *harness.Harness, run *harness.JobRun) {
		assertNoMatch := func(location, text string, patterns ...*regexp.Regexp) {
			for _, pattern := range patterns {
				if found := pattern.FindString(text); found != "" {
					t.Errorf("%q is in the %s:\n%.3000s", found, location, text)
				}
			}
		}
		pages := map[string]string{"comment": h.LastCommentBody(1), "summary": run.ReadSummary(), "log file": collectPublishedText(t, h, run)["log file"]}
		for _, pull := range h.GitHub.Pulls() {
			pages["body"] = strings.TrimSuffix(pull.Body, task.FormatMarker("end"))
			assertNoMatch("title", pull.Title, mentionPattern, directivePattern)
			assertNoMatch("body", codePattern.ReplaceAllString(pull.Body, ""), directivePattern)
			h.Maintainer.SetDraft(pull.Number, false)
			requireNoError(t, h.Maintainer.MergePull(pull.Number))
		}
		for location, page := range pages {
			assertNoMatch(location, codePattern.ReplaceAllString(page, ""), mentionPattern, imagePattern)
			harness.AssertContains(t, page, "victim")
			harness.AssertNotContains(t, page, task.FormatMarker("error"), task.FormatMarker("end"), text.NoMoreTasksSentinel)
		}
		assertNoMatch("commit message", runGit(t, h.GitHub.GitDir(), "", "log", "--all", "--format=%B"), mentionPattern, directivePattern)
		if !h.GitHub.Issue(2).Open {
			t.Error("another issue was closed")
		}
		for _, log := range []string{run.Stdout, run.Stderr, h.RunCommand("log", "1").Stdout, h.RunCommand("queue").Stdout, h.RunCommand("report").Stdout, h.RunCommand("memory", "search", "victim").Stdout} {
			harness.AssertNotContains(t, log, text.NoMoreTasksSentinel, "\r")
			for _, line := range workflowCommandPattern.FindAllString(log, -1) {
				if !groupCommandPattern.MatchString(line) {
					t.Errorf("the log contains the workflow command %q", line)
				}
			}
		}
	})
}
