# What is in deploy/: the alert rules under promtool, the chart under helm, and both beside real brokers that start
# with the chart's variables, probes and hooks. No Kubernetes and no Grafana run.
source .ci/common.sh

conda_tools helm kubernetes-helm=4.2.0
apt_install postgresql openssl
# Installing Debian's package would start a Prometheus server, so only the one program is taken from it.
if ! command -v promtool >/dev/null; then
  (
    cd "$work"
    apt-get download -qq prometheus || { apt-get update -qq && apt-get download -qq prometheus; }
    dpkg-deb --fsys-tarfile prometheus_*.deb | tar -x ./usr/bin/promtool
  )
  PATH=$work/usr/bin:$PATH
fi

promtool check rules deploy/monitoring/alerts.yml
promtool test rules test/external/deploy/alerts.test.yml
node --test test/external/deploy/deploy.test.js
