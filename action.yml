name: dupq
description: Comment on a new or edited issue with its likely duplicates.
branding:
  icon: copy
  color: blue

inputs:
  token:
    description: A token that may read and write the repository's issues.
    default: ${{ github.token }}
  min-probability:
    description: Leave out the matches below this probability.
    default: "0.5"
  max-matches:
    description: The most matches to list.
    default: "3"
  label:
    description: A label to add to an issue that has matches.
    default: ""
  dry-run:
    description: If true, print the comment in the log and write nothing to the issue.
    default: "false"
  model:
    description: The Hugging Face encoder. Changing it builds the index again.
    default: sentence-transformers/all-MiniLM-L6-v2

# No `run` holds an expression. Inputs arrive in variables, and dupq reads the issue from its file.
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false

    - name: Install dupq
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/dupq-venv"
        cd "$GITHUB_ACTION_PATH"
        bin="$RUNNER_TEMP/dupq-venv/bin"
        "$bin/python" -m pip install --quiet uv
        "$bin/uv" pip install --quiet --python "$bin/python" --torch-backend cpu -c constraints.txt .

    - id: restore
      uses: actions/cache/restore@v5
      with:
        path: ${{ runner.temp }}/dupq-index
        key: dupq:${{ github.repository }}:${{ inputs.model }}:${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: "dupq:${{ github.repository }}:${{ inputs.model }}:"

    - name: Sync and comment
      shell: bash
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
        MIN_PROBABILITY: ${{ inputs.min-probability }}
        MAX_MATCHES: ${{ inputs.max-matches }}
        LABEL: ${{ inputs.label }}
        DRY_RUN: ${{ inputs.dry-run }}
        MODEL: ${{ inputs.model }}
      run: |
        dupq="$RUNNER_TEMP/dupq-venv/bin/dupq"
        index="$RUNNER_TEMP/dupq-index"
        options=("--model=$MODEL" --fast)
        if [ "$GITHUB_EVENT_NAME" != issues ]; then
          # A full sync also drops the issues that were deleted or transferred.
          exec "$dupq" sync "$index" "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" --full --yes "${options[@]}"
        fi
        case "$DRY_RUN" in
          true | True | TRUE) options+=(--dry-run) ;;
          false | False | FALSE | "") ;;
          *) echo "error: dry-run is true or false." >&2; exit 1 ;;
        esac
        "$dupq" comment "$index" "--min-probability=$MIN_PROBABILITY" -k "$MAX_MATCHES" \
          "--label=$LABEL" "${options[@]}"

    # github.com lets a run for an issue read the cache but not write it, so other runs save it.
    # A failed sync is saved too: the next one goes on from where it stopped.
    - if: always() && (github.event_name != 'issues' || steps.restore.outputs.cache-matched-key == '')
      uses: actions/cache/save@v5
      with:
        path: ${{ runner.temp }}/dupq-index
        key: ${{ steps.restore.outputs.cache-primary-key }}
