# Runs `gemmbench nightly` on a self-hosted runner with the label "gpu".
#
# Repository variables, under Settings > Secrets and variables > Actions:
#   GEMMBENCH_PYTHON  the runner's Python that has the torch you ship (default python3)
#   GEMMBENCH_SOURCE  gemmbench's git URL or path, for pip, unless that Python already has it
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

      - name: Find or install gemmbench
        env:
          PYTHON: ${{ vars.GEMMBENCH_PYTHON || 'python3' }}
          SOURCE: ${{ vars.GEMMBENCH_SOURCE }}
        run: |
          if [ -n "$SOURCE" ]; then
            # An environment in front of the runner's own, which is measured and never changed.
            "$PYTHON" -m venv --clear "$RUNNER_TEMP/venv"
            front="$RUNNER_TEMP/venv/bin/python"
            packages=$("$front" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
            "$PYTHON" -c 'import sys; print(*sys.path, sep="\n")' |
              grep -E '/(site|dist)-packages$' > "$packages/runner.pth"
            PYTHON=$front
            # In two steps: asked for torch, pip would also put back the Triton that this torch pins.
            "$PYTHON" -m pip install --quiet --no-deps -- "$SOURCE" packaging
            "$PYTHON" -I - > "$RUNNER_TEMP/needs.txt" <<'PYTHON'
          import os, re
          from importlib.metadata import requires
          from packaging.requirements import Requirement
          asked = re.search(r"\[([\w, -]+)\]", os.environ["SOURCE"])
          extras = ["", *re.findall(r"[\w-]+", asked[1] if asked else "")]
          for need in map(Requirement, requires("gemmbench")):
              wanted = not need.marker or any(need.marker.evaluate({"extra": e}) for e in extras)
              if wanted and need.name not in ("torch", "triton"):
                  print(f"{need.name}{need.specifier}")
          PYTHON
            "$PYTHON" -m pip install --quiet --no-warn-conflicts -r "$RUNNER_TEMP/needs.txt"
          elif ! "$PYTHON" -m gemmbench --version; then
            echo "::error::$PYTHON has no gemmbench. Set the variable GEMMBENCH_SOURCE or GEMMBENCH_PYTHON."
            exit 2
          fi
          echo "PYTHON=$PYTHON" >> "$GITHUB_ENV"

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
