# shellcheck shell=bash
# What this machine's GPUs can run, and how many compilers its memory holds. Part of setup.sh.

# The newest CUDA version that the NVIDIA driver runs; nothing without a driver.
driver_cuda() {
  have nvidia-smi || return 0
  { nvidia-smi 2>/dev/null || true; } | sed -n 's/.*CUDA[A-Z ]* Version: *\([0-9]*\.[0-9]*\).*/\1/p' | sed -n 1p
}

# The GPUs' compute capabilities, such as 90 for 9.0, a line each.
gpu_capabilities() {
  { nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null || true; } |
    sed -n 's/^ *\([0-9]*\)\.\([0-9]\) *$/\1\2/p' | sort -nu
}

# cuda_suits CUDA [PYTORCH]: whether that build of PyTorch, such as "12.8 2.10", runs on the driver and has kernels
# for every GPU. An empty CUDA is a build for CPUs, which suits only a machine without a driver.
cuda_suits() {
  local driver lowest=75 highest=999 capability
  driver=$(driver_cuda)
  [ -n "$driver" ] || return 0
  [ -n "$1" ] && [ "${1%%.*}" -le "${driver%%.*}" ] || return 1
  case "$1 ${2:-}" in
    12.[0-6]\ *) lowest=50 highest=90 ;;
    12.*\ 2.10) lowest=70 ;;
  esac
  for capability in $(gpu_capabilities); do
    [ "$capability" -ge $lowest ] && [ "$capability" -le $highest ] || return 1
  done
}

describe_gpus() {
  echo "a driver for CUDA $(driver_cuda), compute capability $(gpu_capabilities | sed 's/.$/.&/' | paste -sd/)"
}

warn_of_broken_driver() {
  if have nvidia-smi && [ -z "$(driver_cuda)" ]; then
    say "WARNING: nvidia-smi finds no working driver, so the build cannot be chosen for a GPU; run it to see why"
  fi
}

# The bytes that a build may use: what is free, within the limits of this process's cgroups in version 1 or 2.
# The argument stands for / in tests.
usable_memory() {
  local root=${1:-} least controllers path limit
  least=$(awk '/^MemAvailable/ { printf "%.0f", $2 * 1024 }' "$root/proc/meminfo")
  while IFS=: read -r _ controllers path; do
    [[ -z $controllers || ,$controllers, == *,memory,* ]] || continue
    while true; do
      for limit in "$root/sys/fs/cgroup/$controllers$path"/{memory.max,memory.limit_in_bytes}; do
        limit=$(cat "$limit" 2>/dev/null) || continue
        if [[ $limit =~ ^[0-9]{1,18}$ ]] && [ "$limit" -lt "$least" ]; then least=$limit; fi
      done
      [ -n "$path" ] || break
      path=${path%/*}
    done
  done < <(cat "$root/proc/self/cgroup" 2>/dev/null)
  echo "$least"
}

# A part that includes LibTorch needs a little over 2 GB to compile.
build_jobs() {
  local jobs cores
  jobs=$(($(usable_memory "${1:-}") / 2500000000))
  cores=$(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc)
  echo $((jobs < 1 ? 1 : jobs < cores ? jobs : cores))
}
