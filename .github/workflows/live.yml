# A job's token works only in its own repository, so a scratch repository calls this. See docs/live.md.
name: Live
on:
  workflow_call:
    inputs:
      ref: { description: The version of afk to check., type: string, default: main }
    secrets:
      ANTHROPIC_API_KEY: { required: true }
jobs:
  action:
    name: The Action builds and starts
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: { repository: afk/afk, ref: "${{ inputs.ref }}", persist-credentials: false }
      - uses: ./
        with: { dry-run: true }

  timeout:
    name: A step that times out receives a signal first
    runs-on: ubuntu-latest
    steps:
      - timeout-minutes: 1
        continue-on-error: true
        run: |
          trap 'touch signalled; exit' INT TERM
          while true; do sleep 1; done
      - run: test -e signalled

  facts:
    needs: action
    runs-on: ubuntu-latest
    timeout-minutes: 50
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: { repository: afk/afk, ref: "${{ inputs.ref }}", persist-credentials: false }
      - uses: actions/setup-go@d8cbb8045d7f43706b9177cceb36c1f91a6644d5 # v7.1.0
        with: { go-version: "1.27" }
      - uses: actions/setup-node@8fccf151e3ba8038c300f83b40c8fd1e94f9c5ce # v7.2.0
        with: { node-version: "26" }
      - name: Print the user namespace restriction
        run: sysctl --ignore kernel.apparmor_restrict_unprivileged_userns
      - run: make live
        env:
          AFK_LIVE_REPOSITORY: ${{ github.repository }}
          AFK_LIVE_TOKEN: ${{ github.token }}
          AFK_LIVE_WRITER: ${{ github.actor }}
          AFK_LIVE_TEAM_WRITER: ${{ vars.AFK_LIVE_TEAM_WRITER }}
          AFK_LIVE_FORM_ISSUE: ${{ vars.AFK_LIVE_FORM_ISSUE }}
          AFK_LIVE_PICTURE_ISSUE: ${{ vars.AFK_LIVE_PICTURE_ISSUE }}
          AFK_LIVE_PULLS_FORBIDDEN: ${{ vars.AFK_LIVE_PULLS_FORBIDDEN }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
