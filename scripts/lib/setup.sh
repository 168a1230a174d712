# shellcheck shell=bash
# Finds or installs what the build needs, in a cache outside the checkout, and builds. Sourced by the scripts.
#   BENCH_CACHE  the cache (default ~/.cache/bench)
#   BENCH_SETUP  conda or pip: the route to take (default: conda where there is one)
#   BENCH_PYTHON the Python whose PyTorch the pip route uses (default python3)

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
CACHE=${BENCH_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/bench}
mkdir -p "$CACHE"
CACHE=$(cd "$CACHE" && pwd)

say() { printf 'setup: %s\n' "$*" >&2; }
die() { say "$*"; exit 1; }
have() { command -v "$1" >/dev/null 2>&1; }
digest() { printf '%s\n' "$@" | sha256sum | cut -c1-10; }

# install_once FOLDER COMMAND...: runs COMMAND unless it has filled FOLDER before. Safe for two callers at once.
install_once() {
  local folder=$1 status
  shift
  [ -e "$folder/.ready" ] && return
  mkdir -p "$(dirname "$folder")"
  (
    flock 9
    [ -e "$folder/.ready" ] && exit 0
    rm -rf "$folder"
    "$@" >"$folder.log" 2>&1 && touch "$folder/.ready"
  ) 9>"$folder.lock" && return
  status=$?
  tail -n 15 "$folder.log" >&2
  return "$status"
}

# The newest CUDA version that the NVIDIA driver runs; nothing without a driver.
driver_cuda() {
  have nvidia-smi || return 0
  { nvidia-smi 2>/dev/null || true; } | sed -n 's/.*CUDA[A-Z ]* Version: *\([0-9]*\.[0-9]*\).*/\1/p' | sed -n 1p
}

# shellcheck source=scripts/lib/conda.sh
. "$ROOT/scripts/lib/conda.sh"
# shellcheck source=scripts/lib/apt.sh
. "$ROOT/scripts/lib/apt.sh"
# shellcheck source=scripts/lib/pip.sh
. "$ROOT/scripts/lib/pip.sh"

uses_conda() {
  case ${BENCH_SETUP:-} in
    conda) [ -n "$(conda_tool)" ] || die "BENCH_SETUP=conda needs micromamba, mamba or conda on the PATH" ;;
    pip) return 1 ;;
    "") [ -n "$(conda_tool)" ] ;;
    *) die "BENCH_SETUP is '$BENCH_SETUP'; use conda or pip" ;;
  esac
}

# Sets TOOLS (the folder with cmake and ninja) and CMAKE_FLAGS.
toolchain() {
  if uses_conda; then conda_toolchain "$(driver_cuda)"; else pip_toolchain; fi
}

# Sets PEER_PYTHON to a Python with PyTorch, torchvision and SciPy. Only checks and benchmarks need it.
peer_python() {
  if [ -n "${BENCH_PEER_PYTHON:-}" ]; then
    PEER_PYTHON=$BENCH_PEER_PYTHON
  elif uses_conda; then
    conda_peer "$(driver_cuda)"
  else
    pip_peer
  fi
  export PEER_PYTHON
}

# Gives the peer Python Playwright, and sets BENCH_CHROMIUM: the machine's, or else Debian's from the cache.
headless_chromium() {
  local folder=$CACHE/chromium
  PYTHON=$PEER_PYTHON pip_folder browser playwright
  export PYTHONPATH=$PIP_PREFIX BENCH_CHROMIUM=${BENCH_CHROMIUM:-$(command -v chromium || true)}
  [ -z "$BENCH_CHROMIUM" ] || return 0
  install_once "$folder" with_private_apt unpack_chromium "$folder" || die "apt has no Chromium; set BENCH_CHROMIUM"
  BENCH_CHROMIUM=$folder/launch
}

# build FOLDER TARGET [CMAKE FLAGS]: configures when the flags or the checkout's place change, then builds.
build() {
  local folder=$1 target=$2 stamp jobs
  shift 2
  stamp=$(digest "$ROOT" "${CMAKE_FLAGS[@]}" "$@")
  if [ "$(cat "$folder/.configured" 2>/dev/null)" != "$stamp" ]; then
    say "configuring; a first build takes a few minutes"
    rm -rf "$folder/CMakeCache.txt" "$folder/CMakeFiles"
    "$TOOLS/cmake" -S "$ROOT" -B "$folder" -G Ninja --log-level=WARNING -DCMAKE_MAKE_PROGRAM="$TOOLS/ninja" \
      "${CMAKE_FLAGS[@]}" "$@" >&2
    echo "$stamp" >"$folder/.configured"
  fi
  # A LibTorch source file needs about 2 GB to compile.
  jobs=$(awk -v cores="$(nproc)" '/MemAvailable/ { n = int($2 / 2e6); print (n < 1 ? 1 : n < cores ? n : cores) }' /proc/meminfo)
  "$TOOLS/cmake" --build "$folder" --target "$target" --parallel "$jobs" | sed -u '/^ninja: no work to do/d' >&2
}
