name: tfspeedup
description: Fail a pull request that makes a tf.function retrace, break or slow down, and name the cause.
branding:
  icon: activity
  color: orange

inputs:
  targets:
    description: What to measure, one per line. Each is FILE.py:FUNCTION or a suite. By default, `targets` under [tool.tfspeedup].
    default: ""
  with:
    description: Requirements to add to TensorFlow, one per line. Each is a name, a requirements file or a project's folder.
    default: ""
  tensorflow:
    description: A release, requirement or interpreter. By default the job's TensorFlow, or else the newest release.
    default: ""
  old-config:
    description: The configuration of the base, such as `onednn=off,threads=1`. By default none.
    default: ""
  new-config:
    description: The configuration of the change. Give both to run both sides under one.
    default: ""
  timing:
    description: With `true`, also measure times. By default only results and counts are compared, which have no noise.
    default: "false"
  instructions:
    description: With `true`, also compare instructions, which load on the runner does not change. It installs Valgrind with apt-get if need be.
    default: "false"
  base:
    description: The branch, tag or commit to compare with. By default the base of the pull request, merge group or push.
    default: ""
  arguments:
    description: Further options of `tfspeedup compare`, such as `--count-threshold 20`.
    default: ""
  watch:
    description: A shell command to run once under `tfspeedup watch`, in place of the comparison.
    default: ""
  baseline:
    description: With `watch`, the file of allowed retraces. The step fails if the command exceeds it.
    default: ""
  working-directory:
    description: The folder that the paths start from.
    default: .
  python-version:
    description: The Python that runs tfspeedup, 3.11 or later. The job's own Python stays as it is.
    default: "3.11"

outputs:
  status:
    description: The exit status of `tfspeedup compare`, or of `tfspeedup watch`.
    value: ${{ steps.gate.outputs.status }}
  report:
    description: A folder with the result as JSON and HTML, and a comparison also as Markdown.
    value: ${{ steps.gate.outputs.report }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false
    - name: Install tfspeedup
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        # setup-python's builds find their own libpython only on GitHub's hosted runners.
        export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${PYTHON%/*/*}/lib"
        cd "$GITHUB_ACTION_PATH"
        tool="$RUNNER_TEMP/tfspeedup"
        "$PYTHON" -m venv --clear "$tool"
        "$tool/bin/python" -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv
        "$tool/bin/uv" pip install --quiet --python "$tool" --constraint constraints.txt .
    - id: gate
      name: Compare with the base
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        INPUT_TARGETS: ${{ inputs.targets }}
        INPUT_WITH: ${{ inputs.with }}
        INPUT_TENSORFLOW: ${{ inputs.tensorflow }}
        INPUT_OLD_CONFIG: ${{ inputs.old-config }}
        INPUT_NEW_CONFIG: ${{ inputs.new-config }}
        INPUT_TIMING: ${{ inputs.timing }}
        INPUT_INSTRUCTIONS: ${{ inputs.instructions }}
        INPUT_BASE: ${{ inputs.base }}
        INPUT_WATCH: ${{ inputs.watch }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_ARGUMENTS: ${{ inputs.arguments }}
      run: |
        export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${PYTHON%/*/*}/lib"
        exec "$RUNNER_TEMP/tfspeedup/bin/python" -I "$GITHUB_ACTION_PATH/scripts/action.py"
