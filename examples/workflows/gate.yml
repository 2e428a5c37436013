# Builds and runs the project on each pull request. It runs package code, so never use `pull_request_target` here.
name: libclash
on: pull_request
permissions:
  contents: read
jobs:
  gate:
    runs-on: macos-latest
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: OWNER/libclash@main
        with:
          arguments: gate . --conda numpy
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: libclash-report
          path: libclash-report.json
