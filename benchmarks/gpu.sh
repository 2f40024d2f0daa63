#!/usr/bin/env bash
# Runs the GPU tests and benchmarks from a checkout, within 8 minutes. A skipped GPU test fails.
#
#   benchmarks/gpu.sh [RESULTS_FOLDER]
#
# It needs CuPy, numba-cuda and pytest in the current Python. If WHEELS names a folder, its wheels
# are installed too, for a machine with no network. Every step runs even if an earlier one fails.
set -uo pipefail
cd "$(dirname "$0")/.."
out="${1:-gpu-results}"
mkdir -p "$out"
site="$(mktemp -d)"
trap 'rm -rf "$site"' EXIT

# cli/ and configs/ become subpackages, as in an install.
cp -r fls_gpu "$site/" && cp -r cli configs "$site/fls_gpu/" && cp -r tests benchmarks pyproject.toml "$site/"
if [ -n "${WHEELS:-}" ]; then
    python3 -m pip install --quiet --no-index --no-deps --target "$site" "$WHEELS"/*.whl || exit
fi
out="$(realpath "$out")"
cd "$site"
export PYTHONPATH="$site"

status=0
step() {
    echo "== ${*:2}"
    timeout "$1" "${@:2}" 2>&1 | tee -a "$out/log.txt" | tail -n 40 || status=1
}
step 20 python3 -m fls_gpu.cli doctor
step 150 python3 -m pytest -q -m gpu --require-gpu tests/cuda
if python3 -c "import cuml" 2>/dev/null; then
    step 30 python3 -m pytest -q -m gpu --require-gpu tests/classifiers
else
    echo "cuML is not installed, so the classifiers' GPU tests have not run."
fi
step 110 python3 -m fls_gpu.cli bench --device cuda --frames 2048 --chart "$out/bench.png"
step 45 python3 -m benchmarks.detect_speed --device cuda
for tool in memcheck racecheck; do
    step 60 compute-sanitizer --tool "$tool" --error-exitcode 1 \
        python3 -m pytest -q --require-gpu tests/cuda/test_on_a_device.py -k archive_runs
done
exit "$status"
