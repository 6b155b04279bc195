# The compiler refuses what breaks a contract, and AsyncAPI's own parser accepts an app's document.
source .ci/common.sh

npx tsc -p test/external/contracts
# An app that checks libraries' declarations has to compile without the optional packages.
if grep -rE --include='*.d.ts' "['\"](@opentelemetry/api|@valibot/to-json-schema|class-(transformer|validator))['\"]" dist/libs; then exit 1; fi
npm install --prefix test/external/contracts/parser --no-package-lock --ignore-scripts --no-audit --silent
node --test-reporter=spec test/external/contracts/parser/document.test.js
