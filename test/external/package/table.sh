#!/usr/bin/env bash
# Installs the packages as users do, in new apps outside the checkout, and runs the main job in each.
# After `npm run build`: table.sh [ROW...]. With no name it runs every row.
#
# NESTMQ_TABLE_TOOLS  a folder that keeps the other versions of Node, npm and pnpm between runs
# NESTMQ_TABLE_TESTS  limits `npm test` in the clones to the paths that match
set -euo pipefail
cd "$(dirname "$0")/../../.."
source test/external/package/checks.sh

# A row is a name, the major versions of Node and npm, and a command.
ROWS=(
  'nest-11            20 11 nest_11'
  'nest-11-lowest     22 10 nest_11_lowest'
  'blocked-scripts    24 12 blocked_scripts'
  'nest-12-commonjs   24 11 nest_12_commonjs'
  'pnpm               22 11 with_pnpm'
  'pnpm-12            20 11 with_pnpm_12'
  'git-npm-10         22 10 from_git npm install'
  'git-npm-11         20 11 from_git npm install'
  'git-npm-12         24 12 from_git_with_npm_12'
  'git-pnpm           22 11 from_git_with_pnpm'
  'client-lowest      20 11 client_alone commonjs 11.0.0'
  'client-highest     20 11 client_alone module 12'
  'docker-steps       24 11 docker_steps'
  'clone-unloadable   24 12 clone_with_unloadable_addon'
)
for node in 20 22 24; do
  for npm in 10 11 12; do ROWS+=("clone-$node-npm-$npm $node $npm clone"); done
done

nest_11() {
  stock_app 11
  npm install "$broker_package" @nestjs/{microservices,platform-fastify}@11 typeorm@1 sql.js esbuild
  npx nestmq install_sqlite
  check_stock_app
  check_esbuild
  check_standalone npx nestmq
  npx nest build --webpack
  check_main_job dist/main.js
}

nest_11_lowest() {
  stock_app 11
  npm install --save-exact "$broker_package" @nestjs/{common,core,microservices,platform-express,testing}@11.1.0 \
    @nestjs/platform-fastify@11.1.7 typeorm@0.3 sql.js
  npx nestmq install_sqlite
  check_stock_app
}

blocked_scripts() {
  stock_app 12
  npm install "$broker_package" @nestjs/{microservices,terminus,typeorm}@12 typeorm@0.3 sql.js esbuild jest@30
  check_mending 'is missing, because its install script has not run'
  break_addon node_modules/sqlite3
  check_mending 'cannot load on this machine .*GLIBC_9'
  check_postinstall npm
  check_stock_app
  check_esbuild
  check_docs
  use_node 20
  check_jest_in_esm_mode
}

nest_12_commonjs() {
  stock_app 12 --type cjs
  npm install "$broker_package" @nestjs/microservices@12 typeorm@1 sql.js
  npx nestmq install_sqlite
  check_stock_app
}

with_pnpm() {
  use_pnpm 10
  stock_app 12
  pnpm add "$broker_package" @nestjs/microservices@12 typeorm@1 sql.js esbuild
  check_mending 'is missing, because its install script has not run'
  check_postinstall pnpm
  check_stock_app
  check_esbuild
}

with_pnpm_12() {
  use_pnpm 12
  stock_app 11
  pnpm approve-builds '!@parcel/watcher'
  pnpm add --allow-build=sqlite3 "$broker_package" @nestjs/{microservices,platform-fastify}@11 typeorm@1 sql.js
  npx nestmq install_sqlite
  check_stock_app
  check_declarations
}

from_git() {
  small_app module 12 "$1" @nestjs/platform-express@12 typeorm@1 sql.js vitest@4
  "$@" "$(git_url)"
  npx nestmq install_sqlite
  cp "$fixtures"/app/*.ts .
  npx tsc --types node,vitest/globals
  check_main_job dist/main.js
  npx vitest run --globals --dir dist
}

from_git_with_npm_12() {
  echo 'allow-git=root' >.npmrc
  from_git npm install
}

from_git_with_pnpm() {
  use_pnpm 10
  from_git pnpm add --allow-build=sqlite3 --allow-build="nestmq@$(git_url)"
}

client_alone() {
  small_app "$1" "$2" npm "@nestjs/testing@$2" "$(pack "$root/libs/mq-client")"
  [[ ! -e node_modules/sqlite3 && ! -e node_modules/typeorm ]]
  echo "export { MqOutboxModule } from 'nestmq-client/typeorm';" >outbox.ts
  sed "s#'nestmq/client'#'nestmq-client'#" "$fixtures/any-broker.ts" >any-broker.ts
  npx tsc
  check_one_copy nestmq-client nestmq-client/typeorm
  start_broker_with_tls
  timeout 60 node dist/any-broker.js "$url"
  TLS_CA=$work/cert.pem timeout 60 node dist/any-broker.js "amqps://guest:guest@127.0.0.1:$tls_port"
}

# Runs the Dockerfile's RUN lines, but for the one that needs root, with their paths moved into this row's folder.
docker_steps() {
  local image=$PWD
  git clone -q "$(repository)" app
  mkdir tmp
  sed -n 's/^RUN //p' app/Dockerfile | grep -v '^install -d' |
    sed -E "s#(^|[ '])/(tmp|opt)#\1$image/\2#g" >steps.sh
  (cd app && bash -ex ../steps.sh)
  rm -rf app
  export PATH=$image/opt/nestmq/bin:$PATH NESTMQ_DATA_DIR=$image/data
  check_standalone nestmq
}

clone() {
  git clone -q "$(repository)" .
  npm install
  check_demo
  npm test -- ${NESTMQ_TABLE_TESTS:+"$NESTMQ_TABLE_TESTS"}
  check_standalone npx nestmq
  git diff --exit-code -- . ':!package-lock.json'
}

# The only row that compiles SQLite.
clone_with_unloadable_addon() {
  offer_prebuilt_addon unloadable
  git clone -q "$(repository)" .
  npm install --foreground-scripts 2>&1 | tee "$work/install.log"
  grep -q 'The prebuilt addon cannot load' "$work/install.log"
  check_demo
}

run_row() {
  local name=$1
  mkdir "$work/$name"
  cd "$work/$name"
  trap stop_broker EXIT
  use_node "$2"
  use_npm "$3"
  echo "--- $name: Node $(node --version), npm $(npm --version)"
  "${@:4}"
}

for name in "$@"; do
  [[ " ${ROWS[*]%% *} " == *" $name "* ]] || { echo "No row is named $name. There are: ${ROWS[*]%% *}" && exit 64; }
done
offer_prebuilt_addon
broker_package=$(pack --ignore-scripts "$root")

results=()
for row in "${ROWS[@]}"; do
  read -ra words <<<"$row"
  name=${words[0]}
  (($# == 0)) || [[ " $* " == *" $name "* ]] || continue
  started=$SECONDS
  # As a job, because a condition would turn `set -e` off within the row.
  run_row "${words[@]}" &
  wait $! && result=passed || result=FAILED
  results+=("$(printf '%-18s %s in %d s' "$name" "$result" $((SECONDS - started)))")
  rm -rf "${work:?}/$name"
done
printf '%s\n' "${results[@]}"
[[ ${results[*]} != *FAILED* ]]
