name: libclash
description: Find native-library clashes in wheels, conda packages and feedstocks, or post a report to a pull request.

inputs:
  arguments:
    description: The libclash command line, split as a shell would split it. Patterns match files; nothing else expands.
    default: hook run
  report:
    description: Where to write the JSON report. `hook comment` writes none.
    default: libclash-report.json
  token:
    description: For `hook comment` only. Never give it to a job that reads or builds a pull request.
    default: ""

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false

    # -I keeps the workspace, which may hold a pull request, off the module path.
    - name: Install libclash
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        if [ ! -d "$RUNNER_TEMP/libclash" ]; then
          "$PYTHON" -I -m venv --without-pip "$RUNNER_TEMP/libclash"
          "$PYTHON" -I -m pip --python "$RUNNER_TEMP/libclash" install --quiet "$GITHUB_ACTION_PATH"
        fi

    # `hook comment` has a token, so it takes nothing that a pull request's job may have written.
    - if: inputs.token == ''
      uses: actions/cache/restore@v4
      with:
        path: ${{ env.LIBCLASH_CACHE || format('{0}/libclash-cache', runner.temp) }}/facts
        key: libclash-facts-${{ runner.os }}-${{ github.job }}-${{ github.sha }}
        restore-keys: libclash-facts-${{ runner.os }}-${{ github.job }}-

    - name: Run libclash
      shell: bash
      env:
        LIBCLASH_ARGUMENTS: ${{ inputs.arguments }}
        LIBCLASH_REPORT: ${{ inputs.report }}
        GITHUB_TOKEN: ${{ inputs.token }}
      run: |
        export LIBCLASH_CACHE="${LIBCLASH_CACHE:-$RUNNER_TEMP/libclash-cache}"
        python="$RUNNER_TEMP/libclash/bin/python"
        [ -e "$python" ] || python="$RUNNER_TEMP/libclash/Scripts/python.exe"
        "$python" -I -c '
        import glob, os, shlex, subprocess, sys
        words = shlex.split(os.environ["LIBCLASH_ARGUMENTS"])
        words = [path for word in words for path in ("*" in word and sorted(glob.glob(word)) or [word])]
        if words[:2] != ["hook", "comment"]:
            os.environ.pop("GITHUB_TOKEN", None)
            words += ["--format", "github", "--report", "json=" + os.environ["LIBCLASH_REPORT"]]
        sys.exit(subprocess.call([sys.executable, "-I", "-m", "libclash", *words]))
        '

    # A finding fails the step above, and its facts are worth keeping all the same.
    - if: always() && inputs.token == ''
      uses: actions/cache/save@v4
      with:
        path: ${{ env.LIBCLASH_CACHE || format('{0}/libclash-cache', runner.temp) }}/facts
        key: libclash-facts-${{ runner.os }}-${{ github.job }}-${{ github.sha }}
