name: mirror
description: Replay captured traffic against a pull request and its base, and report what changed
inputs:
  capture:
    description: A capture's folder, or s3://BUCKET/PREFIX. Give several on separate lines
    required: true
  start:
    description: A command that serves the version in the current folder on 127.0.0.1:$PORT
  restore:
    description: A command that installs the version in the current folder, and fills a database for $SIDE alone
  config:
    description: A TOML file of settings. MIRROR_* variables in the step's `env` work too
  name:
    description: Tells this replay from others of the same job, such as those of a matrix
    default: replay
  working-directory:
    description: The service's folder in the repository
    default: .
  token:
    description: The token that writes the comment
    default: ${{ github.token }}
  artifact:
    description: Whether to upload the run's redacted records. Everyone who can read the repository can download them
    default: ${{ github.event.repository.private }}
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.12"
        update-environment: false
    - shell: bash
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/mirror-venv"
        "$RUNNER_TEMP/mirror-venv/bin/pip" install --quiet "${GITHUB_ACTION_PATH%/}[s3]"
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
    - id: kept
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/mirror-kept/${{ inputs.name }}
        key: mirror-${{ github.job }}-${{ inputs.name }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: mirror-${{ github.job }}-${{ inputs.name }}-
    - id: replay
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      run: |
        flags=("--name=$INPUT_NAME" "--keep=$RUNNER_TEMP/mirror-kept/$INPUT_NAME")
        [ -z "$INPUT_START" ] || flags+=("--start=$INPUT_START")
        [ -z "$INPUT_RESTORE" ] || flags+=("--restore=$INPUT_RESTORE")
        [ -z "$INPUT_CONFIG" ] || flags+=("--config=$INPUT_CONFIG")
        [ "$INPUT_ARTIFACT" != true ] || flags+=("--artifact=mirror-$GITHUB_JOB-$INPUT_NAME")
        flags+=(--)
        while read -r path; do [ -z "$path" ] || flags+=("$path"); done <<<"$INPUT_CAPTURE"
        echo "folder=$PWD/mirror-run" >>"$GITHUB_OUTPUT"
        exec "$RUNNER_TEMP/mirror-venv/bin/mirror" ci "${flags[@]}"
      env:
        INPUT_ARTIFACT: ${{ inputs.artifact }}
        INPUT_CAPTURE: ${{ inputs.capture }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_NAME: ${{ inputs.name }}
        INPUT_RESTORE: ${{ inputs.restore }}
        INPUT_START: ${{ inputs.start }}
        MIRROR_CI_TOKEN: ${{ inputs.token }}
    - if: ${{ !cancelled() && steps.kept.outcome == 'success' }}
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/mirror-kept/${{ inputs.name }}
        key: ${{ steps.kept.outputs.cache-primary-key }}
    - if: ${{ !cancelled() && inputs.artifact == 'true' && steps.replay.outputs.folder }}
      uses: actions/upload-artifact@v4
      with:
        name: mirror-${{ github.job }}-${{ inputs.name }}
        path: ${{ steps.replay.outputs.folder }}
        if-no-files-found: ignore
        overwrite: true
        retention-days: 7
