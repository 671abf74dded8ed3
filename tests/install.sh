#!/usr/bin/env bash
# Installs the last commit as users would, outside the checkout, and uses it. `make test-install` runs this.
# It fetches the latest torch and the oldest that esmon supports, each gigabytes on Linux.
set -euo pipefail
repo=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
git clone --quiet "$repo" clone
cp -r clone/sample_logs logs

environment() {
    "${PYTHON:-python3}" -m venv "$1"
    "$1/bin/pip" install --quiet "${@:2}"
}

echo "From a wheel, without torch"
environment light pip
light/bin/pip wheel --quiet --no-deps ./clone
light/bin/pip install --quiet esmon-*.whl
test -f light/lib/python*/site-packages/esmon/py.typed
light/bin/python -m esmon --version
light/bin/esmon completion fish | grep -c patience
light/bin/esmon audit logs --html page.html > /dev/null
(timeout 5 light/bin/esmon logs || true) | grep -c judging
(light/bin/esmon demo 2>&1 || true) | grep "pip install"

echo "From a git URL, with the train extra"
environment full "esmon[train] @ git+file://localhost$repo"
full/bin/esmon demo --plain | grep -c restored

echo "Beside the oldest release of each dependency"
grep -oE '"[a-z0-9-]+>=[0-9.]+"' clone/pyproject.toml | tr -d '"' |
    sed -E 's/>=([0-9]+)$/>=\1.0/; s/>=(.*)/==\1.*/' > oldest.txt
environment oldest -c oldest.txt "./clone[train]" hypothesis pillow pyte pytest pytest-asyncio torchmetrics
rm -r clone/esmon  # so that the tests meet the installed copy
cd clone
PATH="$scratch/oldest/bin:$PATH" pytest --quiet --deselect tests/test_docs.py::test_the_callback \
    --ignore tests/integrations --ignore tests/logs/test_real_writers.py --ignore tests/judge/test_like.py
