package action_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
	"go.yaml.in/yaml/v4"

	"github.com/afk/afk/bot/task"
	"github.com/afk/afk/internal/harness"
	"github.com/afk/afk/issues/ghtest"
)

const repositoryName = "acme/widgets"

type jsonObject = map[string]any

type webhookEvent struct {
	name    string
	payload jsonObject
}

func newEvent(name, action string, payload jsonObject) webhookEvent {
	payload["action"], payload["repository"] = action, jsonObject{"full_name": repositoryName, "default_branch": "main"}
	return webhookEvent{name, payload}
}

// triggersWorkflow evaluates the workflow's `on` filters, which act ignores.
func (e webhookEvent) triggersWorkflow(t *testing.T, workflow string) bool {
	var parsed struct{ On map[string]yaml.Node }
	requireNoError(t, yaml.Unmarshal([]byte(workflow), &parsed))
	node, listed := parsed.On[e.name]
	if node.Kind != yaml.MappingNode {
		return listed
	}
	var filter struct{ Types, Workflows, Branches []string }
	requireNoError(t, node.Decode(&filter))
	matchesFilter := func(patterns []string, value any) bool {
		return patterns == nil || slices.ContainsFunc(patterns, func(p string) bool { return doublestar.MatchUnvalidated(p, value.(string)) })
	}
	run, _ := e.payload["workflow_run"].(jsonObject)
	return matchesFilter(filter.Types, e.payload["action"]) && matchesFilter(filter.Workflows, run["name"]) && matchesFilter(filter.Branches, run["head_branch"])
}

func newUserPayload(login string) jsonObject {
	if strings.HasSuffix(login, "[bot]") {
		return jsonObject{"login": login, "type": "Bot"}
	}
	return jsonObject{"login": login, "type": "User"}
}

func newIssuePayload(i ghtest.Issue) jsonObject {
	labels := []jsonObject{}
	for _, name := range i.Labels {
		labels = append(labels, jsonObject{"name": name})
	}
	return jsonObject{"number": i.Number, "labels": labels, "user": newUserPayload(i.Author)}
}

func newLabeledEvent(i ghtest.Issue, label string) webhookEvent {
	return newEvent("issues", "labeled", jsonObject{"issue": newIssuePayload(i), "label": jsonObject{"name": label}})
}

func newClosedEvent(i ghtest.Issue) webhookEvent {
	return newEvent("issues", "closed", jsonObject{"issue": newIssuePayload(i)})
}

func newCommentEvent(i ghtest.Issue, body string) webhookEvent {
	return newEvent("issue_comment", "created", jsonObject{"issue": newIssuePayload(i), "comment": jsonObject{"body": body}})
}

func newPullCommentEvent(p ghtest.Pull, body string) webhookEvent {
	e := newCommentEvent(p.Issue, body)
	e.payload["issue"].(jsonObject)["pull_request"] = jsonObject{"url": "pulls/2"}
	return e
}

func newReviewEvent(p ghtest.Pull, headRepository, reviewer string) webhookEvent {
	pull := newIssuePayload(p.Issue)
	pull["head"], pull["base"] = jsonObject{"ref": p.Branch, "repo": jsonObject{"full_name": headRepository}}, jsonObject{"ref": "main"}
	return newEvent("pull_request_review", "submitted", jsonObject{"pull_request": pull, "review": jsonObject{"user": newUserPayload(reviewer)}})
}

func newWorkflowRunEvent(workflow, headRepository, branch, conclusion string) webhookEvent {
	return newEvent("workflow_run", "completed", jsonObject{"workflow_run": jsonObject{
		"name": workflow, "head_repository": jsonObject{"full_name": headRepository}, "head_branch": branch, "conclusion": conclusion,
	}})
}

func newScheduleEvent() webhookEvent { return newEvent("schedule", "", jsonObject{}) }

func (f *actionFixture) stubAction() {
	requireNoError(f.t, os.RemoveAll(f.actionDir))
	writeFile(f.t, filepath.Join(f.actionDir, "action.yml"), `inputs: { label: { description: x } }
runs: { using: composite, steps: [{ shell: bash, env: { L: "${{ inputs.label }}" }, run: 'echo "label=[$L]"' }] }
`, 0o644)
}

func TestWorkflowStartsJobOnlyForRelevantEvents(t *testing.T) {
	t.Parallel()
	f := newActionFixture(t)
	f.stubAction()
	newIssue := func(labels ...string) ghtest.Issue { return ghtest.Issue{Number: 1, Labels: labels} }
	newPull := func(author, branch string, labels ...string) ghtest.Pull {
		return ghtest.Pull{Number: 2, Author: author, Labels: labels, Branch: branch}
	}
	const bot, branch, fork = "helper[bot]", "afk/1-fix", "stranger/widgets"
	afkPull, userPull := newPull(bot, branch, task.LabelReview), newPull("maintainer", "feature", "afk")
	escalatedIssue, report := newIssue("afk", task.LabelNeedsHuman), task.FormatMarker("log-1")+"\nafk has a question."
	edited := newCommentEvent(escalatedIssue, "Yes.")
	edited.payload["action"] = "edited"

	for name, c := range map[string]struct {
		webhookEvent
		startsJob bool
	}{
		"trigger label":                                       {newLabeledEvent(newIssue("afk"), "afk"), true},
		"uppercase trigger label":                             {newLabeledEvent(newIssue("AFK"), "AFK"), true},
		"another label":                                       {newLabeledEvent(newIssue("afk", "bug"), "bug"), false},
		"afk's own state label":                               {newLabeledEvent(newIssue("afk", task.LabelWorking), task.LabelWorking), false},
		"labeled issue closed":                                {newClosedEvent(newIssue("bug", "afk")), true},
		"issue selected by --all closed":                      {newClosedEvent(newIssue(task.LabelReview)), true},
		"unrelated issue closed":                              {newClosedEvent(newIssue("afk-related")), false},
		"an answer":                                           {newCommentEvent(escalatedIssue, "Use the second."), true},
		"an answer that quotes afk":                           {newCommentEvent(escalatedIssue, "> "+report+"\n\nYes."), true},
		"afk's own question":                                  {newCommentEvent(escalatedIssue, report), false},
		"edited comment":                                      {edited, false},
		"comment with no pending question":                    {newCommentEvent(newIssue("afk", task.LabelReview), "Nice."), false},
		"a comment on another issue":                          {newCommentEvent(newIssue(), "Me too."), false},
		"a comment on afk's pull request":                     {newPullCommentEvent(afkPull, "Rename it."), true},
		"afk's reply on its pull request":                     {newPullCommentEvent(afkPull, task.FormatMarker("reply-1")+"\nDone."), false},
		"a comment on another pull request":                   {newPullCommentEvent(userPull, "Rename it."), false},
		"a review of afk's pull request":                      {newReviewEvent(afkPull, repositoryName, "maintainer"), true},
		"a review of a plan file's pull request":              {newReviewEvent(newPull("maintainer", "afk/plan-x", task.LabelReview), repositoryName, "maintainer"), true},
		"a review by another bot":                             {newReviewEvent(afkPull, repositoryName, "critic[bot]"), true},
		"the review that afk's reply makes":                   {newReviewEvent(afkPull, repositoryName, bot), false},
		"a review of another pull request":                    {newReviewEvent(userPull, repositoryName, "maintainer"), false},
		"a review of a user's afk/ branch":                    {newReviewEvent(newPull("maintainer", "afk/notes"), repositoryName, "colleague"), false},
		"a review of a fork with afk's branch name and label": {newReviewEvent(afkPull, fork, "maintainer"), false},
		"failed CI on afk's branch":                           {newWorkflowRunEvent("CI", repositoryName, branch, "failure"), true},
		"CI that timed out on afk's branch":                   {newWorkflowRunEvent("CI", repositoryName, branch, "timed_out"), true},
		"passing CI on afk's branch":                          {newWorkflowRunEvent("CI", repositoryName, branch, "success"), false},
		"failed CI on another branch":                         {newWorkflowRunEvent("CI", repositoryName, "feature", "failure"), false},
		"failed CI on a fork's branch of the same name":       {newWorkflowRunEvent("CI", fork, branch, "failure"), false},
		"afk's own failed run":                                {newWorkflowRunEvent("afk", repositoryName, branch, "failure"), false},
		"the schedule":                                        {newScheduleEvent(), true},
		"manual dispatch":                                     {newEvent("workflow_dispatch", "", jsonObject{}), true},
	} {
		t.Run(name, func(t *testing.T) {
			f := *f
			f.t = t
			if j := f.sendEvent(c.webhookEvent); j.started != c.startsJob {
				t.Errorf("job started = %v; expected %v", j.started, c.startsJob)
			}
		})
	}
}

func TestWorkflowTriggersOnFeedbackForClosedIssueAndPlanPulls(t *testing.T) {
	t.Parallel()
	plan := filepath.Join(t.TempDir(), "PLAN.md")
	writeFile(t, plan, "# Fix the greeting\n\nIt says helo.\n", 0o644)
	for _, flags := range [][]string{{"--close", "pr"}, {"--file", plan}} {
		f := newActionFixture(t)
		f.stubAction()
		f.UseCommandAgent(harness.PlanScript+harness.FixScript+harness.DoneScript, harness.ApproveScript)
		f.CreateIssue()
		f.Run(flags...).RequireStatus("pr")
		if pull := f.RequireSinglePull(); !f.sendEvent(newPullCommentEvent(pull, "Why?")).started || !f.sendEvent(newReviewEvent(pull, repositoryName, "maintainer")).started {
			t.Errorf("with %s, feedback started no job", flags[0])
		}
	}
}

func TestWorkflowEscapesSpecialCharactersInLabel(t *testing.T) {
	t.Parallel()
	for _, label := range []string{`it's "done": #1`, "x' || true || '", "{a} é 🧑\u200d💻"} {
		f := newActionFixture(t, "--label", label)
		f.stubAction()
		if j := f.sendEvent(newLabeledEvent(ghtest.Issue{}, label)); !strings.Contains(j.log, "label=["+label+"]") {
			t.Errorf("label %q was not passed to the Action", label)
		}
		if f.sendEvent(newLabeledEvent(ghtest.Issue{}, "afk")).started {
			t.Errorf("with %q, another label started a job", label)
		}
	}
}
