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
      - name: Build both sides
        run: |
          old/scripts/run --version
          new/scripts/run --version
      - name: Fail on a slowdown of 5% or more
        run: |
          job="--model lenet --engine tuned --data synthetic --device cpu --time 0.5"
          new/build/bench ab "old/build/bench $job" "new/build/bench $job" \
            --fail-slower 5% --format markdown >> "$GITHUB_STEP_SUMMARY"
