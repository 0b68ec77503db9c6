# Runs `gemmbench compare` on each pull request from this repository, on a self-hosted runner with
# the label "gpu", and keeps one comment on it up to date. It fails unless the verdict is "safe".
#
# It reads the repository variables GEMMBENCH_PYTHON and GEMMBENCH_SOURCE, as the nightly run does.
name: gemmbench

# Never use pull_request_target: it would give a fork's code a token that can write.
on: pull_request

permissions: {}

concurrency:
  group: ${{ github.workflow_ref }} # one for each suite and pull request
  cancel-in-progress: true

env:
  SUITE: "." # the folder that holds asv.conf.json

jobs:
  compare:
    # A fork's code must never reach the GPU runner.
    if: ${{ github.event.pull_request.head.repo.full_name == github.repository }}
    runs-on: [self-hosted, gpu]
    timeout-minutes: 70
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v5
        with:
          # Not GitHub's trial merge, which is in no one's clone: the comment names what it compared.
          ref: ${{ github.event.pull_request.head.sha }}
          fetch-depth: 0
          submodules: recursive
          persist-credentials: false

      # init puts the nightly run's step for installing here

      - name: Compare with where the branch began
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: |
          if [ ! -f "$SUITE/asv.conf.json" ]; then
            echo "::error::This branch has no $SUITE/asv.conf.json. Rebase it, if it is older than the suite."
            exit 2
          fi
          cd "./$SUITE"
          began=$(git merge-base "$BASE" HEAD)
          # Stopped by timeout, and not by the job's own limit, it still reports what it has found.
          timeout --preserve-status 60m "$PYTHON" -m gemmbench compare "$began" HEAD --device cuda \
            --markdown "$RUNNER_TEMP/report/comment.md" --json "$RUNNER_TEMP/report/comparison.json"

      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: comparison
          path: ${{ runner.temp }}/report
          if-no-files-found: ignore
          overwrite: true

  # The only job that can write. It runs none of the pull request's code.
  comment:
    needs: compare
    if: ${{ !cancelled() && needs.compare.result != 'skipped' }}
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v8
        continue-on-error: true # with no report, an earlier verdict must still be taken down
        with:
          name: comparison
          path: report

      - name: Write or update the comment
        shell: bash
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
          COMMIT: ${{ github.event.pull_request.head.sha }}
        run: |
          export MARK="<!-- gemmbench: $SUITE -->"
          run="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID"
          {
            echo "$MARK"
            cat report/comment.md || printf '## gemmbench: no verdict\n\nIt stopped with no report.\n'
            printf '\nFor %s. [The run](%s) has the log, the JSON and any listings.\n' "$COMMIT" "$run"
          } > body.md
          issues="repos/$GITHUB_REPOSITORY/issues"
          ours='.[] | select(.user.login == "github-actions[bot]" and (.body | startswith(env.MARK))) | .id'
          id=$(gh api --paginate "$issues/$NUMBER/comments" --jq "$ours" | tail -n 1)
          if [ -n "$id" ]; then
            gh api --silent --method PATCH "$issues/comments/$id" --field body=@body.md
          else
            gh api --silent --method POST "$issues/$NUMBER/comments" --field body=@body.md
          fi
