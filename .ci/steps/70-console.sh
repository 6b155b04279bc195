# The web console in Chromium, against a real broker and a cluster, with an accessibility check of every page.
source .ci/common.sh

apt_install chromium postgresql
node --test --test-reporter=spec --test-concurrency=1 test/external/console/*.test.js
CONSOLE_CLUSTER=1 node --test --test-reporter=spec --test-name-pattern 'double click|would drop|cluster' test/external/console/guards.test.js
