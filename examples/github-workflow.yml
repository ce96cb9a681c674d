# Fails a pull request that slows your env down. Copy it to .github/workflows/, and change the
# three lines that are marked. See docs/compare.md.
name: speed

on: pull_request

permissions:
  contents: read

concurrency:
  group: speed-${{ github.ref }}
  cancel-in-progress: true

jobs:
  ab:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    env:
      ROLLBENCH_ENV: my_env.py:MyEnv # change this to your env
    steps:
      # This checks out the pull request merged into its base branch, so HEAD^1 is the base.
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2
          persist-credentials: false

      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"

      - name: Install
        run: |
          pip install ./vendor/rollbench  # change this to where you keep rollbench
          pip install .  # change this to install your env

      - name: Compare with the base branch
        run: >-
          rollbench ab "$ROLLBENCH_ENV" --base HEAD^1 --out "$RUNNER_TEMP/ab" --markdown
          >> "$GITHUB_STEP_SUMMARY"

      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: rollbench-ab
          path: ${{ runner.temp }}/ab
