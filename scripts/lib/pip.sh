# shellcheck shell=bash
# The route without conda: the LibTorch inside a PyTorch, the system's compiler, libraries from apt. Part of setup.sh.

PYTHON=${BENCH_PYTHON:-python3}

# pip_folder NAME PIP ARGUMENTS...: installs into a folder of the cache and sets PIP_PREFIX.
pip_folder() {
  local name=$1
  shift
  PIP_PREFIX=$CACHE/pip/$name-$(digest "$("$PYTHON" --version)" "$@")
  [ -e "$PIP_PREFIX/.ready" ] || say "installing $* with pip into $PIP_PREFIX"
  install_once "$PIP_PREFIX" "$PYTHON" -m pip install --quiet --target "$PIP_PREFIX" "$@" ||
    die "pip could not install $*; see above, or install micromamba and run this again"
}

# Sets TORCH_SITE to the folder that holds a PyTorch 2.10 to 2.14, installing one if Python has none.
find_pytorch() {
  have "$PYTHON" || die "found neither conda nor $PYTHON; install micromamba or Python 3.10 or later"
  TORCH_SITE=$("$PYTHON" -c '
import importlib.metadata as m
torch = m.distribution("torch")
if (2, 10) <= tuple(map(int, torch.version.split(".")[:2])) <= (2, 14):
    print(torch.locate_file(""))' 2>/dev/null) || true
  [ -z "$TORCH_SITE" ] || return 0
  # From 2.11 on, PyPI's wheels need a driver for CUDA 13.
  case $(driver_cuda) in
    12.*) pip_folder torch 'torch==2.10.*' ;;
    *) pip_folder torch 'torch>=2.10,<2.15' ;;
  esac
  TORCH_SITE=$PIP_PREFIX
}

pip_toolchain() {
  local prefixes cuda libraries=(libcli11-dev libfmt-dev libgtest-dev libgmock-dev nlohmann-json3-dev zlib1g-dev
    libcurl4-openssl-dev libssl-dev libhwy-dev libmatio-dev libboost-dev libpng-dev libturbojpeg0-dev libmpich-dev)
  have "${CXX:-c++}" || die "found no C++ compiler; install g++ 11 or later, or micromamba"
  find_pytorch
  prefixes=$TORCH_SITE/torch
  CMAKE_FLAGS=()

  # A wheel has CUDA's libraries but not all of its headers.
  cuda=$(sed -n "s/^cuda[^=]*= *'\([0-9]*\.[0-9]*\).*/\1/p" "$TORCH_SITE/torch/version.py")
  if [ -n "$cuda" ]; then
    case $cuda in
      12.*) pip_folder cuda --no-deps "nvidia-cuda-nvcc-cu12==$cuda.*" "nvidia-nvml-dev-cu12==$cuda.*" ;;
      *) pip_folder cuda --no-deps "nvidia-cuda-crt==$cuda.*" "nvidia-nvml-dev==$cuda.*" ;;
    esac
    prefixes+=";$PIP_PREFIX"
  fi

  if have apt-get; then
    local sysroot
    sysroot=$CACHE/debian-$(digest "${libraries[@]}")
    [ -e "$sysroot/.ready" ] || say "unpacking the C++ libraries from apt into $sysroot"
    install_once "$sysroot" with_private_apt unpack_packages "$sysroot" "${libraries[@]}" ||
      die "apt could not supply the C++ libraries; see above, or install micromamba and run this again"
    prefixes+=";$sysroot/usr"
    CMAKE_FLAGS+=("-DCMAKE_BUILD_RPATH=$sysroot/usr/lib/$(uname -m)-linux-gnu")
  fi

  # Earlier wheels, and those for an old glibc, have libstdc++'s old ABI, which LibTorch cannot be linked with.
  pip_folder casadi --no-deps 'casadi==3.8.*'
  if grep -qa casadi8Function4loadERKNSt7__cxx11 "$PIP_PREFIX/casadi/libcasadi.so"; then prefixes+=";$PIP_PREFIX/casadi"; fi
  pip_folder tools cmake ninja
  ln -sf "$PIP_PREFIX/bin/ninja" "$PIP_PREFIX/cmake/data/bin/ninja"
  # shellcheck disable=SC2034  # read by setup.sh
  TOOLS=$PIP_PREFIX/cmake/data/bin
  CMAKE_FLAGS+=("-DCMAKE_PREFIX_PATH=$prefixes")
}

pip_peer() {
  local venv=$CACHE/pip/peer
  if "$PYTHON" -c 'import torchvision, safetensors, scipy' 2>/dev/null; then
    PEER_PYTHON=$PYTHON
    return
  fi
  PEER_PYTHON=$venv/bin/python
  install_once "$venv" make_peer_venv "$venv" || die "pip could not install PyTorch and torchvision; see above"
}

make_peer_venv() {
  "$PYTHON" -m venv --system-site-packages "$1" &&
    "$PEER_PYTHON" -m pip install --quiet 'torch>=2.10,<2.15' torchvision safetensors scipy jsonschema mypy
}
