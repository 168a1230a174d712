# shellcheck shell=bash
# Finds or installs what the build needs, in a cache outside the checkout, and builds. Sourced by the scripts.
#   BENCH_CACHE  the cache (default ~/.cache/bench)
#   BENCH_SETUP  conda or pip: the route to take (default: conda where there is one)
#   BENCH_PYTHON the Python whose PyTorch the pip route uses (default python3)
#   BENCH_TORCH  a version of PyTorch on PyPI, such as 2.12, for the pip route to use instead
#   BENCH_BUILD  the build folder (default build)

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
CACHE=${BENCH_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/bench}
mkdir -p "$CACHE"
CACHE=$(cd "$CACHE" && pwd)
# shellcheck disable=SC2034  # read by the scripts
BUILD=$(realpath -m "${BENCH_BUILD:-$ROOT/build}")
WHEEL_BUILD=$ROOT/build-wheel
OLDEST_TORCH=2.10 NEWEST_TORCH=2.16
PACK_TORCH=2.11.0 # for gpu-check's pack and the dry GPU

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

# shellcheck source=scripts/lib/machine.sh
. "$ROOT/scripts/lib/machine.sh"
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

# Sets TOOLS (the folder with cmake and ninja), CMAKE_FLAGS, MPIEXEC (MPICH's launcher), OPEN_MPI (its prefix),
# TORCH_MINOR (such as 2.11) and TORCH_CUDA (empty in a build for CPUs).
toolchain() {
  if uses_conda; then conda_toolchain "$(conda_cuda)"; else pip_toolchain; fi
}

# Sets PEER_PYTHON to a Python with torchvision, SciPy and the PyTorch whose LibTorch bench is built with. Only
# checks and benchmarks need it.
peer_python() {
  if [ -n "${BENCH_PEER_PYTHON:-}" ]; then
    PEER_PYTHON=$BENCH_PEER_PYTHON
  else
    [ -n "${TORCH_MINOR:-}" ] || toolchain
    if uses_conda; then conda_peer; else pip_peer; fi
  fi
  export PEER_PYTHON
}

# Sets PYTEST to a folder with pytest. gpu-check's pack has a copy, so it is pure Python, of the last version that
# needs no Pygments, and without the dependencies that only other settings than ours import.
pytest_folder() {
  pip_folder pytest --no-compile --no-deps 'pytest==8.3.*' 'pluggy>=1.5,<2' iniconfig exceptiongroup
  PYTEST=$PIP_PREFIX
}

# Lets the peer Python import the packages in scripts, and pytest without the plugins that it may have.
peer_imports() {
  PYTHON=$PEER_PYTHON pytest_folder
  export PYTHONPATH=$ROOT/scripts:$PYTEST${PYTHONPATH:+:$PYTHONPATH} PYTHONSAFEPATH=1 PYTEST_DISABLE_PLUGIN_AUTOLOAD=1
}

# Gives the peer Python Playwright, and sets BENCH_CHROMIUM: the machine's, or else Debian's from the cache.
headless_chromium() {
  local folder=$CACHE/chromium
  PYTHON=$PEER_PYTHON pip_folder browser playwright
  export PYTHONPATH=$PYTHONPATH:$PIP_PREFIX BENCH_CHROMIUM=${BENCH_CHROMIUM:-$(command -v chromium || true)}
  [ -z "$BENCH_CHROMIUM" ] || return 0
  install_once "$folder" with_private_apt unpack_chromium "$folder" || die "apt has no Chromium; set BENCH_CHROMIUM"
  BENCH_CHROMIUM=$folder/launch
}

# Gives the peer Python peft.
peft() {
  PYTHON=$PEER_PYTHON pip_folder peft --no-deps peft accelerate psutil
  export PYTHONPATH=$PYTHONPATH:$PIP_PREFIX
}

# Gives the peer Python torchao.
torchao() {
  PYTHON=$PEER_PYTHON pip_folder torchao --no-deps torchao
  export PYTHONPATH=$PYTHONPATH:$PIP_PREFIX
}

# Gives the peer Python timm.
timm() {
  PYTHON=$PEER_PYTHON pip_folder timm --no-deps timm
  export PYTHONPATH=$PYTHONPATH:$PIP_PREFIX
}

# renew FOLDER [CMAKE FLAGS]: forgets a build whose flags, LibTorch or checkout were others.
renew() {
  local folder=$1 stamp
  stamp=$(digest "$ROOT" "$TORCH_MINOR $TORCH_CUDA" "${CMAKE_FLAGS[@]}" "${@:2}")
  [ "$(cat "$folder/.configured" 2>/dev/null)" != "$stamp" ] || [ ! -e "$folder/build.ninja" ] || return 0
  say "configuring; a first build takes a few minutes"
  rm -rf "$folder/CMakeCache.txt" "$folder/CMakeFiles" "$folder/build.ninja"
  mkdir -p "$folder"
  echo "$stamp" >"$folder/.configured"
}

# configure FOLDER [CMAKE FLAGS]
configure() {
  "$TOOLS/cmake" -S "$ROOT" -B "$1" -G Ninja --log-level=NOTICE -DCMAKE_MAKE_PROGRAM="$TOOLS/ninja" \
    "${CMAKE_FLAGS[@]}" "${@:2}" >&2
}

# compile FOLDER TARGETS...
compile() {
  "$TOOLS/cmake" --build "$1" --target "${@:2}" --parallel "$(build_jobs)" | sed -u '/^ninja: no work to do/d' >&2
}

# build FOLDER TARGET [CMAKE FLAGS]
build() {
  renew "$1" "${@:3}"
  [ -e "$1/build.ninja" ] || configure "$1" "${@:3}"
  compile "$1" "$2"
}

# wheel_build TARGETS...: builds them with GCC and the pack's PyTorch, in the wheel's folder.
wheel_build() {
  BENCH_TORCH=$PACK_TORCH pip_toolchain
  renew "$WHEEL_BUILD"
  # A wheel is built without the tests.
  if [ ! -e "$WHEEL_BUILD/build.ninja" ] || ! grep -q '^build dry_gpu:' "$WHEEL_BUILD/build.ninja"; then
    configure "$WHEEL_BUILD" -DBENCH_TESTS=ON -DBENCH_DRY_GPU=ON
  fi
  compile "$WHEEL_BUILD" "$@"
}

# wheel FOLDER [with-tests]: builds the wheel into FOLDER, and sets WHEEL. Its tools come from the cache rather than
# from a new environment each time, so that the next build is incremental.
wheel() {
  local folder=$1 output
  pip_folder wheel-tools 'scikit-build-core>=1.2,<2' 'auditwheel>=6.8' patchelf
  mkdir -p "$folder"
  output=$(BENCH_PYTHON=$PYTHON PYTHONPATH=$PIP_PREFIX PATH=$PIP_PREFIX/bin:$PATH \
    "$PYTHON" -B "$ROOT/scripts/wheel/backend.py" "$@")
  # shellcheck disable=SC2034  # read by the caller
  WHEEL=$folder/$output
}
