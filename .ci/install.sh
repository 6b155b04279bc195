# Installs what the steps would, ahead of them: two that ran side by side would meet in a package manager.
source .ci/common.sh

mapfile -t packages < <(sed -nE 's/^(beside )?apt_install //p' .ci/steps/*.sh | xargs -n 1 | sort -u)
apt_install "${packages[@]}"
test/tools/rabbitmq-peer install
while read -ra tools; do conda_tools "${tools[@]}" </dev/null; done < <(sed -n 's/^conda_tools //p' .ci/steps/*.sh)
