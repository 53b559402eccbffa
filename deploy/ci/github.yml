# Copy this file to .github/workflows/replay.yml, and adapt each line that is marked "yours".
name: Replay
on: pull_request
permissions:
  contents: read
  pull-requests: write
jobs:
  replay:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2 # the merge commit and its parents
          persist-credentials: false
      - run: aws s3 sync --only-show-errors s3://example-captures/shop captures # yours
        env:
          AWS_ACCESS_KEY_ID: ${{ secrets.CAPTURES_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.CAPTURES_KEY }}
      - uses: OWNER/mirror@COMMIT # yours: where your copy of this repository is
        if: ${{ !cancelled() }} # so that it says why, if there are no captures
        with:
          capture: captures
          restore: ./ci/restore "$SIDE" # yours
          start: ./ci/serve "$SIDE" "$PORT" # yours
