# The Jest tests that are too long for `npm test`.
source .ci/common.sh

npm run -s test:long -- --maxWorkers 2
