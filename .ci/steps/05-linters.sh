# Python under ruff, and shell under ShellCheck. JavaScript and TypeScript have `npm run lint`.
source .ci/common.sh

conda_tools ruff,shellcheck ruff=0.16.9 shellcheck=0.11.0

ruff check
ruff format --check
{
  git ls-files -z '*.sh'
  git grep -lz '^#!/usr/bin/env bash$' -- ':!*.sh' ':!*.md'
} | xargs -0 shellcheck
