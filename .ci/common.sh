# Sourced by every step, which runs from the repository's root after the build.
set -euo pipefail

work=$(mktemp -d)
broker_pid=

free_port() {
  node -e "const s = net.createServer().listen(0, '127.0.0.1', () => { console.log(s.address().port); s.close(); })"
}

# Sets $port and $url. Its arguments go to `nestmq start`.
# shellcheck disable=SC2034,SC2120 # The steps read $url, and not all of them pass arguments.
start_broker() {
  port=${port:-$(free_port)}
  url=amqp://guest:guest@127.0.0.1:$port
  node dist/src/cli/nestmq.js start --port "$port" --management-port off --data-dir "$work/data" "$@" >"$work/broker.log" 2>&1 &
  broker_pid=$!
  for _ in $(seq 600); do
    grep -q Listening "$work/broker.log" && return
    sleep 0.1
  done
  cat "$work/broker.log"
  return 1
}

stop_broker() {
  [[ -z $broker_pid ]] || { kill "$broker_pid" && wait "$broker_pid"; }
  broker_pid=
}

apt_install() {
  local status
  if status=$(dpkg-query -W -f '${db:Status-Status}\n' "$@" 2>/dev/null) && ! grep -qvx installed <<<"$status"; then return; fi
  apt-get update -qq || true
  DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install -y -qq --no-install-recommends "$@" >/dev/null
}

# conda_tools COMMAND,... PACKAGE=VERSION...: puts those commands on the PATH, from conda-forge if micromamba is there.
conda_tools() {
  local commands prefix IFS=-
  IFS=, read -ra commands <<<"$1"
  prefix="${XDG_CACHE_HOME:-$HOME/.cache}/nestmq-${*:2}"
  prefix=${prefix//=/-}
  if [[ ! -d $prefix ]] && command -v micromamba >/dev/null; then
    micromamba create -y -q -p "$prefix" -c conda-forge "${@:2}"
  fi
  PATH=$prefix/bin:$PATH
  hash "${commands[@]}" || {
    echo "Install micromamba, which fetches them, or put these on the PATH: $1" >&2
    return 1
  }
}

trap 'stop_broker || true; rm -rf "$work"' EXIT
