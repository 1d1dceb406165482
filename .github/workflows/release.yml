name: Release
run-name: Release ${{ inputs.version }}
on:
  workflow_dispatch:
    inputs:
      version: { description: "Such as v1.2.3, or v1.2.3-rc.1, which leaves v1 where it is.", required: true }
permissions: { contents: read }
concurrency: release
jobs:
  ci:
    uses: ./.github/workflows/ci.yml

  release:
    needs: ci
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions: { contents: write, id-token: write, attestations: write }
    steps:
      - if: github.ref != format('refs/heads/{0}', github.event.repository.default_branch)
        run: echo '::error::Run this workflow on the default branch.' && exit 1
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
      - uses: actions/setup-go@d8cbb8045d7f43706b9177cceb36c1f91a6644d5 # v7.1.0
        # No cache, so that no other run's files can enter a release.
        with: { go-version: "1.27", check-latest: true, cache: false }
      - run: action/dist.sh "$VERSION"
        env:
          VERSION: ${{ inputs.version }}
      - uses: actions/attest@1e69f48acb82d1966a394da916b4c1698aa569d6 # v4.2.2
        with: { subject-checksums: dist/checksums.txt }
      - run: action/publish.sh
        env:
          GH_TOKEN: ${{ github.token }}
