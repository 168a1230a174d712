name: speed
on: pull_request

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: old
      - uses: actions/checkout@v4
        with:
          path: new
      # The baseline's build runs on the libraries in bench's cache, so the two are kept together.
      - uses: actions/cache/restore@v4
        id: baseline
        with:
          path: |
            ~/.cache/bench
            old/build
          key: bench-${{ runner.os }}-${{ github.event.pull_request.base.sha }}
          restore-keys: bench-${{ runner.os }}-
      - name: Build the baseline
        if: steps.baseline.outputs.cache-hit != 'true'
        run: |
          rm -rf old/build
          old/scripts/run --version
      - uses: actions/cache/save@v4
        if: steps.baseline.outputs.cache-hit != 'true'
        with:
          path: |
            ~/.cache/bench
            old/build
          key: ${{ steps.baseline.outputs.cache-primary-key }}
      - name: Build the change
        run: new/scripts/run --version
      - name: Fail unless a slowdown of 5% is ruled out
        run: |
          job="--model lenet --engine tuned --data synthetic --device cpu --time 0.5"
          new/build/bench ab "old/build/bench $job" "new/build/bench $job" --budget 600 \
            --fail-slower 5% --format markdown >> "$GITHUB_STEP_SUMMARY"
