name: report

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  report:
    name: TensorFlow ${{ matrix.tensorflow }}.*, Python ${{ matrix.python }}
    runs-on: ubuntu-latest
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        tensorflow: ["2.20", "2.21", "2.22"]
        python: ["3.11", "3.13"] # the oldest and the newest
    env:
      TF_VERSION: ${{ matrix.tensorflow }}.* # the patch release is the lock file's
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - name: Lint, types, tests and nbval
        env:
          DEPTH: ${{ github.event_name != 'pull_request' && '--full' || '' }} # adds the slow cases
        run: .ci/run $DEPTH --tf-version "$TF_VERSION" --device cpu
      - name: Write the report
        if: ${{ !cancelled() }} # a failed run's report is the one most worth reading
        run: python ci/report.py --tf-version "$TF_VERSION" --device cpu
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report-tensorflow-${{ matrix.tensorflow }}-python-${{ matrix.python }}
          path: report/
          if-no-files-found: error
