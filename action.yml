# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
name: softhfi
description: Puts softhfi, an RDMA adapter in software, on the PATH of a Debian or Ubuntu job.
inputs:
  archive:
    description: >-
      The path or URL of an archive from scripts/dist. Without one, softhfi is
      built from the action's own source.
    default: ""
runs:
  using: composite
  steps:
    - shell: bash
      env:
        ARCHIVE: ${{ inputs.archive }}
      run: '"$GITHUB_ACTION_PATH/scripts/lib/action"'
