# Posts the report of gate.yml. A run from a fork cannot comment, so this one finds the pull request by its commit.
name: libclash comment
on:
  workflow_run:
    workflows: [libclash]
    types: [completed]
permissions:
  actions: read
  pull-requests: write
jobs:
  comment:
    if: contains(fromJSON('["success", "failure"]'), github.event.workflow_run.conclusion)
    runs-on: ubuntu-latest
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: libclash-report
          path: report
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}
      - uses: OWNER/libclash@main
        with:
          arguments: hook comment report/libclash-report.json
          token: ${{ github.token }}
