# Each hour, comments on a feedstock's open pull requests that have a rerender commit or comment.
# The secret FEEDSTOCK_TOKEN must be able to comment on the feedstock.
# Keep the word "linter" out of the job names: conda-forge's automerge matches its required checks by substring.
name: watch the feedstock
on:
  schedule:
    - cron: 17 * * * *
  workflow_dispatch:
permissions: {}
env:
  FEEDSTOCK: conda-forge/example-feedstock
jobs:
  find:
    runs-on: ubuntu-latest
    outputs:
      pulls: ${{ steps.list.outputs.pulls }}
    steps:
      - id: list
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          pulls=$(gh pr list --repo "$FEEDSTOCK" --limit 20 --json number,commits,comments --jq \
            '[.[] | select(any(.commits[].messageHeadline, .comments[].body; test("re-?render"; "i"))) | .number] | tojson')
          echo "pulls=$pulls" >> "$GITHUB_OUTPUT"
  read:
    needs: find
    if: needs.find.outputs.pulls != '[]'
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        pull: ${{ fromJSON(needs.find.outputs.pulls) }}
    steps:
      - uses: actions/checkout@v5
        with:
          repository: ${{ env.FEEDSTOCK }}
          ref: refs/pull/${{ matrix.pull }}/head
          path: feedstock
          persist-credentials: false
      - uses: OWNER/libclash@main
        with:
          arguments: hook run feedstock
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: report-${{ matrix.pull }}
          path: libclash-report.json
  comment:
    needs: [find, read]
    if: ${{ !cancelled() && needs.read.result != 'skipped' }}
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      max-parallel: 1
      matrix:
        pull: ${{ fromJSON(needs.find.outputs.pulls) }}
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: report-${{ matrix.pull }}
          path: report
      - uses: OWNER/libclash@main
        with:
          arguments: hook comment report/libclash-report.json --repo ${{ env.FEEDSTOCK }} --pr ${{ matrix.pull }}
          token: ${{ secrets.FEEDSTOCK_TOKEN }}
