# The outbox and the inbox on PostgreSQL, MariaDB and SQLite, with both majors of TypeORM, and a short run of kills.
source .ci/common.sh

tests=test/external/outbox
pids=()

# The parts mostly wait for databases, so they run side by side, and each one's output is shown when it ends.
beside() {
  "$@" >"$work/${#pids[@]}.log" 2>&1 &
  pids+=($!)
}

finish() {
  local index failed=0
  for index in "${!pids[@]}"; do
    wait "${pids[index]}" || failed=1
    grep -v 'test name does not match' "$work/$index.log" || true
  done
  pids=()
  return "$failed"
}

beside apt_install postgresql mariadb-server-core mariadb-client-core
beside env -C "$tests" npm ci --no-audit --no-fund --loglevel=error
beside npx tsc -p examples/pg-outbox
finish

for stores in '^postgres' '^mariadb' '^(sql|better|the sample)'; do
  beside node --test-reporter=spec --test-name-pattern="$stores" "$tests/stores.test.mjs"
done
beside node --test-reporter=spec "$tests/frozen.test.mjs"
beside node --test-reporter=spec "$tests/module.test.mjs"
finish

node "$tests/kills.mjs" --orders 200 --kills 2
