# Written by `afk init`, and yours to edit.
# https://github.com/afk/afk/blob/<ref>/docs/getting-started.md explains it.
name: afk
on:
  issues: { types: [labeled, closed] }
  issue_comment: { types: [created] }
  pull_request_review: { types: [submitted] }
<ci>
  schedule: [{ cron: "17 */6 * * *" }] # detects changes that trigger no event, such as merge conflicts
  workflow_dispatch:
permissions: { contents: write, issues: write, pull-requests: write, checks: read, statuses: read, actions: read }
jobs:
  afk:
    # This filter only saves runner time. afk itself checks who may label and comment.
    if: >-
      github.event_name == 'schedule' || github.event_name == 'workflow_dispatch' ||
      (github.event_name == 'issues' && github.event.action == 'labeled' &&
        github.event.label.name == <label>) ||
      (github.event_name == 'issues' && github.event.action == 'closed' &&
        (contains(github.event.issue.labels.*.name, <label>) ||
          contains(github.event.issue.labels.*.name, 'afk:review'))) ||
      (github.event_name == 'issue_comment' && !startsWith(github.event.comment.body, '<!-- afk:') &&
        contains(github.event.issue.labels.*.name, github.event.issue.pull_request && 'afk:review' || 'afk:needs-human')) ||
      (github.event_name == 'pull_request_review' &&
        github.event.pull_request.head.repo.full_name == github.repository &&
        startsWith(github.event.pull_request.head.ref, 'afk/') &&
        contains(github.event.pull_request.labels.*.name, 'afk:review') &&
        !(github.event.review.user.type == 'Bot' && github.event.review.user.login == github.event.pull_request.user.login)) ||
      (github.event_name == 'workflow_run' &&
        github.event.workflow_run.head_repository.full_name == github.repository &&
        startsWith(github.event.workflow_run.head_branch, 'afk/') &&
        (github.event.workflow_run.conclusion == 'failure' || github.event.workflow_run.conclusion == 'timed_out'))
    runs-on: <runner>
    steps:
<steps>
