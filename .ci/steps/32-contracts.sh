# The compiler refuses what breaks a contract, and AsyncAPI's own parser accepts an app's document.
source .ci/common.sh

npx tsc -p test/external/contracts
npm install --prefix test/external/contracts/parser --no-package-lock --ignore-scripts --no-audit --silent
node --test-reporter=spec test/external/contracts/parser/document.test.js
