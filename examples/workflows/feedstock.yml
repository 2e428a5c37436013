# Runs on each commit that touches the recipe or the variants, and on a comment that asks for a rerender.
# For a pull request from a fork, only the comment leads to a reply.
name: libclash
on:
  pull_request:
    paths: [".ci_support/**", "recipe/**", conda-forge.yml]
  issue_comment:
    types: [created]
permissions: {}
jobs:
  read:
    if: >-
      github.event_name == 'pull_request'
      || (github.event.issue.pull_request && contains(github.event.comment.body, 'please rerender'))
    runs-on: ubuntu-latest
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v5
        with:
          ref: refs/pull/${{ github.event.pull_request.number || github.event.issue.number }}/head
          path: feedstock
          persist-credentials: false
      - uses: OWNER/libclash@main
        with:
          arguments: hook run feedstock
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: libclash-report
          path: libclash-report.json
  comment:
    needs: read
    if: ${{ !cancelled() && needs.read.result != 'skipped' && !github.event.pull_request.head.repo.fork }}
    runs-on: ubuntu-latest
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: libclash-report
          path: report
      - uses: OWNER/libclash@main
        with:
          arguments: hook comment report/libclash-report.json
          token: ${{ github.token }}
