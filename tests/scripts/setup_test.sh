#!/usr/bin/env bash
# The set-up scripts' choices, on made-up machines. Nothing is installed.
set -euo pipefail
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset BENCH_TORCH
export BENCH_CACHE=$scratch/cache BENCH_PYTHON=python_with_torch
# shellcheck source=scripts/lib/setup.sh
. "$(dirname "$0")/../../scripts/lib/setup.sh"

passed=0 failed=0
# expect WHAT ACTUAL PATTERN
expect() {
  # shellcheck disable=SC2053  # a pattern
  if [[ $2 == $3 ]]; then
    passed=$((passed + 1))
  else
    failed=$((failed + 1))
    echo "FAIL $1: '$2' is not '$3'"
  fi
}

# The machine has a driver that $runs_cuda, and $gpus of these capabilities.
nvidia-smi() {
  if [ $# -eq 0 ]; then echo "| Driver Version: 1.2   CUDA Version: $runs_cuda |"; else tr ' ' '\n' <<<"$gpus"; fi
}
uname() { echo x86_64; }
python_with_torch() { echo "$scratch/site"; }
write_pytorch() {
  mkdir -p "$1/torch"
  printf "__version__ = '%s'\ncuda: Optional[str] = %s\n" "$2" "$3" >"$1/torch/version.py"
}
pip_folder() {
  echo "pip ${*:3}"
  PIP_PREFIX=$scratch/installed
  write_pytorch "$PIP_PREFIX" 2.10.0+cu128 "'12.8'"
}

while IFS='|' read -r name runs_cuda gpus pip conda; do
  choose_pytorch
  expect "pip on $name" "${TORCH_SOURCE[*]}" "$pip"
  expect "conda on $name" "$(conda_cuda 2>&1)" "$conda"
done <<TABLE
an H100|13.0|9.0|torch==$NEWEST_TORCH.*|13.0
a B200|13.1|10.0|torch==$NEWEST_TORCH.*|13.1
a T4|13.0|7.5|torch==$NEWEST_TORCH.*|13.0
an A100 with an older driver|12.4|8.0|torch==2.10.*|12.4
a V100|13.0|7.0|torch==2.10.*|12.9
a V100 beside an A100|13.0|8.0 7.0|torch==2.10.*|12.9
a P100|13.0|6.0|*/whl/cu126|12.9
a driver for CUDA 11|11.8|8.0|torch==$NEWEST_TORCH.*|*WARNING: building for the CPU alone*
a broken driver|||torch==$NEWEST_TORCH.*|*WARNING: nvidia-smi finds no working driver*
TABLE

while IFS='|' read -r version cuda runs_cuda gpus said; do
  write_pytorch "$scratch/site" "$version" "$cuda"
  expect "$version on $gpus" "$(find_pytorch 2>&1 && echo "using $TORCH_VERSION")" "$said"
done <<'TABLE'
2.11.0+cu130|'13.0'|13.0|9.0|using 2.11.0+cu130
2.14.0+cu126|'12.6'|13.0|6.0|using 2.14.0+cu126
2.11.0+cpu|None|13.0|9.0|*2.11.0+cpu cannot use this machine's GPU*pip torch==*
2.11.0+cu130|'13.0'|13.0|7.0|*capability 7.0*pip torch==2.10.*using 2.10.0+cu128
2.11.0+cu128|'12.8'|12.8|7.0|*cannot use*pip torch==2.10.*
2.12.0+cu126|'12.6'|13.0|10.0|*cannot use*pip torch==*
2.9.1+cu128|'12.8'|13.0|9.0|*is not one of 2.10 to*pip torch==*
2.11.0+cpu|None|11.8|8.0|*WARNING*so bench will run on its CPU*
TABLE
runs_cuda=12.8 gpus=9.0
expect "a version that is asked for" "$(BENCH_TORCH=2.12 find_pytorch 2>&1)" "pip torch==2.12.*"
expect "one that is too old" "$(BENCH_TORCH=2.9 find_pytorch 2>&1)" "*give a version from 2.10 to*"

write() { mkdir -p "$(dirname "$scratch/root/$1")" && echo "$2" >"$scratch/root/$1"; }
write proc/meminfo 'MemAvailable:   1000000000 kB'
expect "memory without a cgroup" "$(usable_memory "$scratch/root")" 1024000000000
write proc/self/cgroup 0::/job/step
write sys/fs/cgroup/job/step/memory.max max
write sys/fs/cgroup/job/memory.max 4000000000
expect "a parent's limit" "$(usable_memory "$scratch/root")" 4000000000
expect "its jobs" "$(build_jobs "$scratch/root")" 1
write proc/self/cgroup 5:memory:/docker/abc
write sys/fs/cgroup/memory/memory.limit_in_bytes 9223372036854771712
expect "version 1 without a limit" "$(usable_memory "$scratch/root")" 1024000000000
write sys/fs/cgroup/memory/memory.limit_in_bytes 7000000000
expect "version 1 in a container" "$(usable_memory "$scratch/root")" 7000000000

echo "$passed passed, $failed failed"
[ "$failed" -eq 0 ]
