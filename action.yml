name: Shipworthy
description: Tests an AI agent against its eval file, and fails the job if it falls short.
branding: {icon: anchor, color: blue}

inputs:
  file:
    description: The eval file.
    default: shipworthy.yaml
  url:
    description: A Shipworthy server. Without one, a server is started for this step.
    default: ""
  token:
    description: A token of that server.
    default: ""
  baseline:
    description: A JSON report saved from the main branch. If there is no such file, there is no baseline.
    default: ""
  sample:
    description: Run only this many items of each eval.
    default: ""
  max-cost:
    description: Start no call after this many USD.
    default: ""
  promote:
    description: Whether to make a version that passes live. Only for the main branch.
    default: "false"
  accept:
    description: Whether the report may be the next baseline even if this run is worse.
    default: "false"
  reports:
    description: The folder to write report.json, junit.xml and summary.md to.
    default: shipworthy-reports

outputs:
  verdict:
    description: passed, failed or inconclusive; or error, for a bad file or bad usage.
    value: ${{ steps.run.outputs.verdict }}

runs:
  using: composite
  steps:
    # The job's own Python stays as it is: the agent runs on that, with the job's packages.
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false

    - name: Install Shipworthy
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        # In a container this Python does not lie where it was built to, and cannot find its own library unaided.
        export LD_LIBRARY_PATH="${PYTHON%/*/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        "$PYTHON" -m venv "$RUNNER_TEMP/shipworthy-venv"
        "$RUNNER_TEMP/shipworthy-venv/bin/pip" install --quiet \
          --constraint "$GITHUB_ACTION_PATH/constraints.txt" "$GITHUB_ACTION_PATH"

    - id: run
      name: Run the evals
      shell: bash
      env:
        OUR_PYTHON: ${{ steps.python.outputs.python-path }}
        NO_SECRETS: >-
          ${{ github.actor == 'dependabot[bot]' ||
          (github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name != github.repository) }}
        INPUT_FILE: ${{ inputs.file }}
        INPUT_URL: ${{ inputs.url }}
        INPUT_TOKEN: ${{ inputs.token }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_SAMPLE: ${{ inputs.sample }}
        INPUT_MAX_COST: ${{ inputs.max-cost }}
        INPUT_PROMOTE: ${{ inputs.promote }}
        INPUT_ACCEPT: ${{ inputs.accept }}
        INPUT_REPORTS: ${{ inputs.reports }}
      run: |
        export SHIPWORTHY_URL="${INPUT_URL:-${SHIPWORTHY_URL:-}}"
        export SHIPWORTHY_TOKEN="${INPUT_TOKEN:-${SHIPWORTHY_TOKEN:-}}"
        export SHIPWORTHY_HOME="${SHIPWORTHY_HOME:-$RUNNER_TEMP/shipworthy-home}"
        export SHIPWORTHY_PYTHON="${SHIPWORTHY_PYTHON:-$(command -v python || command -v python3)}"
        # The agent gets the job's own library path back.
        export LD_LIBRARY_PATH_ORIG="${LD_LIBRARY_PATH:-}"
        export LD_LIBRARY_PATH="${OUR_PYTHON%/*/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"

        if [ "$NO_SECRETS" = true ] && [ -n "$SHIPWORTHY_URL" ] && [ -z "$SHIPWORTHY_TOKEN" ]; then
          echo "::warning::This pull request gets no secrets, so it runs on a server of its own, without your baseline."
          SHIPWORTHY_URL=""
        fi

        options=(
          "--json-file=$INPUT_REPORTS/report.json"
          "--junit=$INPUT_REPORTS/junit.xml"
          "--markdown=$INPUT_REPORTS/summary.md"
        )
        if [ -f "$INPUT_BASELINE" ]; then
          options+=("--baseline=$INPUT_BASELINE")
        elif [ -n "$INPUT_BASELINE" ]; then
          echo "::warning::There is no baseline file yet. A run on the main branch saves one."
        fi
        if [ -n "$INPUT_SAMPLE" ]; then options+=("--sample=$INPUT_SAMPLE"); fi
        if [ -n "$INPUT_MAX_COST" ]; then options+=("--max-cost=$INPUT_MAX_COST"); fi
        if [ "$INPUT_PROMOTE" = true ]; then options+=(--promote); fi
        if [ "$INPUT_ACCEPT" = true ]; then options+=(--accept); fi

        # The log quotes the agent, and the runner would take a line of that for a command.
        resume="shipworthy-$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')"
        echo "::stop-commands::$resume"
        code=0
        "$RUNNER_TEMP/shipworthy-venv/bin/shipworthy" run "${options[@]}" -- "$INPUT_FILE" || code=$?
        echo "::$resume::"

        verdicts=(passed failed error inconclusive)
        echo "verdict=${verdicts[code]:-error}" >> "$GITHUB_OUTPUT"
        exit "$code"
