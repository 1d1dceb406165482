# A runner fetches every remote action that a composite names, even one whose step
# it will skip. It reads a local one only when it gets there. So binary.sh copies this
# into the workspace when it is needed, and a release depends on no other action.
name: afk's build cache
description: Restore a build of afk from the Actions cache, or build and save one.
inputs:
  key: { description: The name of the cache entry., required: true }
  path: { description: The path of the binary., required: true }
  script: { description: The path of binary.sh., required: true }
runs:
  using: composite
  steps:
    - id: restore
      uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        key: ${{ inputs.key }}
        path: ${{ inputs.path }}
    - if: steps.restore.outputs.cache-hit != 'true'
      shell: bash
      env:
        SCRIPT: ${{ inputs.script }}
      run: bash "$SCRIPT" build
    - if: steps.restore.outputs.cache-hit != 'true'
      uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        key: ${{ inputs.key }}
        path: ${{ inputs.path }}
