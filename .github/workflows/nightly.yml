# Runs `gemmbench nightly` on a self-hosted runner with the label "gpu".
#
# Repository variables, under Settings > Secrets and variables > Actions:
#   GEMMBENCH_PYTHON  the runner's Python that has the torch to measure (default python3)
#   GEMMBENCH_PAGES   "true" deploys the site to GitHub Pages, with its shapes and kernel names
name: nightly

# Never add pull_request or pull_request_target: they would run a fork's code on the GPU runner.
on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions: {}

concurrency:
  group: gemmbench-nightly

env:
  SUITE: "." # the folder that holds asv.conf.json

jobs:
  measure:
    if: ${{ !github.event.repository.fork }}
    runs-on: [self-hosted, gpu]
    timeout-minutes: 180
    # It runs other people's new releases, so it gets no token that can write.
    permissions:
      contents: read
    outputs:
      results: ${{ steps.results.outputs.artifact-id }}
      pages: ${{ steps.pages.outputs.artifact_id }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          submodules: recursive
          persist-credentials: false

      - name: Install this checkout
        env:
          PYTHON: ${{ vars.GEMMBENCH_PYTHON || 'python3' }}
        run: |
          scripts/install gpu
          echo "PYTHON=$PWD/.venv/bin/python" >> "$GITHUB_ENV"

      - name: Measure, confirm and publish
        working-directory: ${{ env.SUITE }}
        run: |
          "$PYTHON" -m gemmbench nightly --device cuda --budget 120 -o "$RUNNER_TEMP/site"

      - name: Pack the commit of results
        if: ${{ !cancelled() }}
        run: git format-patch --quiet --binary -o "$RUNNER_TEMP/patches" "$GITHUB_SHA"

      - id: results
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: results
          path: ${{ runner.temp }}/patches
          if-no-files-found: ignore
          overwrite: true

      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: site
          path: ${{ runner.temp }}/site
          overwrite: true

      - name: Keep bisect's reports off Pages, since they hold the kernels file
        id: cleared
        if: ${{ !cancelled() && vars.GEMMBENCH_PAGES == 'true' }}
        run: rm -rf "$RUNNER_TEMP/site/bisected"

      - id: pages
        if: ${{ !cancelled() && steps.cleared.outcome == 'success' }}
        uses: actions/upload-pages-artifact@v5
        with:
          path: ${{ runner.temp }}/site

  keep:
    needs: measure
    if: ${{ !cancelled() && needs.measure.outputs.results }}
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.ref }}
          fetch-depth: 0

      - uses: actions/download-artifact@v8
        with:
          name: results
          path: ${{ runner.temp }}/patches

      - name: Push the results, and nothing else
        run: |
          git config user.name "github-actions[bot]"
          git config user.email "41898282+github-actions[bot]@users.noreply.github.com"
          before=$(git rev-parse HEAD)
          git am --3way "$RUNNER_TEMP"/patches/*.patch
          if ! git diff --quiet "$before" HEAD -- . ":(exclude)$SUITE/results"; then
            echo "::error::The commit changes files outside $SUITE/results, so it is not pushed."
            exit 1
          fi
          git push || { git pull --rebase && git push; }

  pages:
    needs: measure
    if: ${{ !cancelled() && needs.measure.outputs.pages }}
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@v5
