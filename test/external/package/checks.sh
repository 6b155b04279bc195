# What the rows of table.sh ask of the app in the working directory.
source test/external/package/set-up.sh
set -e

# check_main_job SCRIPT [CONSOLE_STATUS] publishes in one process, and handles the message in the next.
check_main_job() {
  local ports=("$(free_port)" "$(free_port)")
  rm -rf data
  for step in publish handle; do timeout 60 node "$1" "$step" "${ports[@]}" "${2:-200}"; done
}

check_stock_app() {
  npm run --silent build
  check_main_job dist/main.js
  check_one_copy nestmq nestmq/client nestmq/testing nestmq/typeorm
  if grep -q '"test": "vitest' package.json; then npm test; else npm test -- --runInBand; fi
}

# Two copies of a class would be two injection tokens.
check_one_copy() {
  node --input-type=commonjs - "$@" <<'SCRIPT'
process.argv.slice(2).map(require).forEach(async (required, index) => {
  const imported = await import(process.argv[2 + index]);
  require('node:assert').deepStrictEqual({ ...required }, { ...imported });
});
SCRIPT
}

# The broker has to name the cause and a command, and start once that command has run.
check_mending() {
  local error
  if error=$(timeout 60 npx nestmq start --port 0 --management-port off 2>&1); then return 1; fi
  echo "$error"
  grep -q "$1" <<<"$error"
  (cd "$work" && bash -c "${error##*To mend it, run: }")
  check_standalone npx nestmq
}

# The script that docs/installing.md gives an app puts the addon back at each install.
check_postinstall() {
  npm pkg set scripts.postinstall='nestmq install_sqlite'
  local addon
  addon=$(find node_modules -path '*/build/Release/node_sqlite3.node')
  rm "$addon"
  "$1" install
  [[ -f $addon ]]
}

# Starts as in a Kubernetes pod beside Services named nestmq and nestmq-management, whose addresses it must not use.
check_standalone() (
  export NESTMQ_PORT=tcp://127.0.0.1:1 NESTMQ_MANAGEMENT_PORT=tcp://127.0.0.1:1
  "$@" start --detached --port 0 --management-port 0
  trap '"$@" stop' EXIT
  "$@" status
)

# Follows the recipe in the docs, and runs the bundle away from the app, with only the packages that it leaves out.
check_esbuild() {
  awk '/^\/\/ bundle.mjs/,/^```$/' "$root/docs/installing.md" | sed "\$d; s/'sqlite3'/&, 'sql.js'/" >bundle.mjs
  node bundle.mjs
  local deployed
  deployed=$(mktemp -d -p "$work")
  cp out/main.mjs "$deployed"
  (
    cd "$deployed"
    echo '{}' >package.json
    npm install --ignore-scripts sqlite3@6 sql.js
    npm run install --prefix node_modules/sqlite3
    check_main_job main.mjs 404
  )
}

check_jest_in_esm_mode() {
  npx tsc --outDir compiled --incremental false
  node --experimental-vm-modules node_modules/jest/bin/jest.js --transform '{}' compiled/src/orders.spec.js
}

# The package's types have to compile in an app that has none of its optional peers.
check_declarations() {
  printf "import '%s';\n" nestmq nestmq/client nestmq/testing nestmq/typeorm >declarations.ts
  npx tsc --noEmit --strict --module nodenext --types node declarations.ts
}

check_docs() {
  node "$fixtures/extract-docs.mjs" docs "$root"/docs/getting-started.md "$root"/docs/client/*.md \
    "$root"/libs/mq-client/README.md
  cp "$fixtures/tsconfig.json" docs
  npx tsc --project docs --noEmit
  rm -r docs
}

check_demo() {
  timeout 120 npm run --silent demo | tee "$work/demo.log"
  grep -q 'still there after the restart' "$work/demo.log"
}
