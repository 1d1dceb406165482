name: afk
description: Turn a labelled issue into a checked pull request and a decision log, unattended.
branding: { icon: moon, color: purple }

# Generated from bot/options/table.go by `make generate`.
inputs:
  github-token:
    description: "The token that afk uses for GitHub. Default: the job's token; else `GITHUB_TOKEN`, `GH_TOKEN`, `gh auth token`."
    default: ${{ github.token }}
  app-id:
    description: "Authenticate as this GitHub App, so that CI runs on afk's pull requests."
  app-private-key:
    description: "The App's private key, in PEM format."
  anthropic-api-key:
    description: "The API key for Claude Code. Default: `ANTHROPIC_API_KEY`."
  claude-code-oauth-token:
    description: "A subscription token for Claude Code, used if there is no API key. Default: `CLAUDE_CODE_OAUTH_TOKEN`."
  openai-api-key:
    description: "The API key for Codex. Default: `OPENAI_API_KEY`."
  agent:
    description: "`claude`, `codex` or `command`. Default: `claude`."
  agent-path:
    description: "Path to your own build of the agent CLI. Default: a pinned version, installed only when there is work."
  agent-command:
    description: "The shell command to run for `agent: command`."
  model:
    description: "The model to use. Default: the agent's default."
  model-url:
    description: "Base URL of a model gateway. Default: `ANTHROPIC_BASE_URL` or `OPENAI_BASE_URL`; else the provider's."
  label:
    description: "The label that starts work. Case-insensitive. Default: `afk`."
  issue:
    description: "Work only on these issues. An issue opened by a user with write access needs no label."
  file:
    description: "Work only on these plan files, each a task that ends in a pull request."
  all:
    description: "Work on any open issue by a user with write access, labelled or not. Default: `false`."
  base:
    description: "The branch that work starts from and pull requests target. Default: the default branch."
  prompt-file:
    description: "A local path to the repository instructions, read verbatim. In a job with no checkout, a path on the base branch. Default: `afk/ralph/prompt.md`, else `ralph/prompt.md`, on the base branch."
  setup:
    description: "Commands that prepare a checkout, or `none`. Default: detected from CI's workflows and lock files."
  setup-env:
    description: "`NAME=value` lines, passed only to `setup` on the unmodified base branch. Use it for private registries."
  verify:
    description: "Commands that must pass, or `none`. Default: the steps of the base branch's CI; else the ecosystem's defaults."
  check-timeout:
    description: "Time limit for each check. Default: three times its time on the base branch, plus a minute; there, a sixth of `timeout`."
  services:
    description: "Additional servers to start in each sandbox, one `PORT: command` per line, or `none`. Default: the PostgreSQL, MySQL and Redis services of the base branch's CI."
  review:
    description: "Have a second agent review the change. Default: `true`."
  close:
    description: "When to close the issue: `merged`, or `pr` for as soon as a complete pull request opens. Default: `merged`."
  max-attempts:
    description: "Maximum attempts per iteration, each from a clean checkout. Default: `3`."
  max-remediations:
    description: "Maximum number of times that one attempt is returned to the agent to fix validation failures. Default: `3`."
  timeout:
    description: "Time limit for one iteration, including all attempts. The task's lease expires 10 minutes later. Default: `60m`."
  max-budget-usd:
    description: "Model budget for one issue, over all its iterations since a maintainer last labelled, commented on or reviewed it. Default: `20`."
  daily-budget-usd:
    description: "Model budget for the repository per 24 hours, across all jobs. Default: `100`."
  max-parallel:
    description: "Maximum concurrent tasks, across all jobs. Default: `3`."
  max-open-prs:
    description: "Start no new issue while this many of afk's pull requests are open. Default: `20`."
  loop:
    description: "Run iterations until no task is actionable. Default: `false`."
  max-iterations:
    description: "Maximum iterations in a loop. Default: no limit."
  job-timeout:
    description: "Time limit for the job. No iteration starts if it could exceed this limit. Default: `6h`."
  allow-hosts:
    description: "Additional hosts that the sandbox may connect to. `registries` allows the package registries."
  allow-ports:
    description: "Loopback ports on the host to forward into the sandbox, such as a job's `services`."
  allow-paths:
    description: "Additional paths to mount in the sandbox, read-only."
  pass-env:
    description: "Additional environment variables to pass into the sandbox, by name. A trailing `*` matches any suffix."
  trusted-bots:
    description: "Bots whose labels and reviews are trusted like those of a user with write access."
  protected-paths:
    description: "Globs of paths that the agent may not change, in addition to the built-in ones."
  sandbox:
    description: "`off` runs the agent without isolation. Use it only on a disposable machine where the sandbox cannot run. Default: `on`."
  sign-commits:
    description: "Create signed (Verified) commits through GitHub's API. Default: `false`."
  reviewers:
    description: "Users and `org/team`s to request a review from, or `none`. A team requires an App that can read the organisation's members. Default: the user who labelled the issue."
  dry-run:
    description: "Print the selected task and its prompt. Write nothing and start no agent. Default: `false`."
outputs:
  status:
    description: "`pr`, `draft`, `partial`, `needs-human`, `failed`, `idle`, `limited` or `error`."
    value: ${{ steps.run.outputs.status }}
  issue:
    description: "The number of the issue that was worked on."
    value: ${{ steps.run.outputs.issue }}
  pull-request:
    description: "The number of its pull request."
    value: ${{ steps.run.outputs.pull-request }}
  pull-request-url:
    description: "The URL of its pull request."
    value: ${{ steps.run.outputs.pull-request-url }}
  branch:
    description: "The branch that holds the work."
    value: ${{ steps.run.outputs.branch }}
  cost-usd:
    description: "The total model cost of the run, in USD."
    value: ${{ steps.run.outputs.cost-usd }}
  remaining:
    description: "The number of tasks still queued."
    value: ${{ steps.run.outputs.remaining }}
  log-path:
    description: "A Markdown file with the run's decision logs."
    value: ${{ steps.run.outputs.log-path }}
# End of the generated part.

runs:
  using: composite
  steps:
    # Only the last step receives the inputs, which include secrets.
    - id: binary
      shell: bash
      env:
        DEFAULT_BRANCH: ${{ github.event.repository.default_branch }}
      run: source "$GITHUB_ACTION_PATH/action/binary.sh" find
    # This is action/cache. If the cache is unavailable or a policy forbids the action, the next step builds afk.
    - if: steps.binary.outputs.cache-key != ''
      continue-on-error: true
      uses: ./.afk-cache
      with:
        key: ${{ steps.binary.outputs.cache-key }}
        path: ${{ steps.binary.outputs.path }}
        script: ${{ steps.binary.outputs.script }}
    - if: steps.binary.outputs.build == 'true'
      shell: bash
      run: |
        rm -rf "$GITHUB_WORKSPACE/.afk-cache"
        bash "$GITHUB_ACTION_PATH/action/binary.sh" build
    # The runner cancels a job by signalling the step's own process, hence the exec.
    - id: run
      shell: bash
      env:
        AFK_BINARY: ${{ steps.binary.outputs.path }}
        AFK_INPUTS: ${{ toJSON(inputs) }}
      run: exec "$AFK_BINARY" run
