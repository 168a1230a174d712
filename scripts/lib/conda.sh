# shellcheck shell=bash
# The conda-forge route. Part of setup.sh.

conda_tool() {
  local tool
  for tool in micromamba mamba conda "${MAMBA_EXE:-}" "${CONDA_EXE:-}"; do
    if have "$tool"; then
      echo "$tool"
      return
    fi
  done
}

# conda_env NAME PACKAGES...: sets ENV_PREFIX. Another list of packages gets another folder.
conda_env() {
  local name=$1
  shift
  ENV_PREFIX=$CACHE/envs/$name-$(digest "$@")
  [ -e "$ENV_PREFIX/.ready" ] || say "installing the '$name' environment from conda-forge into $ENV_PREFIX"
  install_once "$ENV_PREFIX" env MAMBA_ROOT_PREFIX="${MAMBA_ROOT_PREFIX:-$CACHE/mamba}" \
    "$(conda_tool)" create --yes --quiet --prefix "$ENV_PREFIX" --override-channels --channel conda-forge "$@" ||
    die "conda could not install the '$name' environment; see above, or try BENCH_SETUP=pip"
}

# conda_toolchain [CUDA VERSION]: the CUDA build that suits that driver, or the CPU build.
conda_toolchain() {
  local cuda=${1:-} platform=linux-64 blas=mkl
  if [ "$(uname -m)" = aarch64 ]; then platform=linux-aarch64 blas=generic; fi
  # Clang compiles a file that includes LibTorch eight times as fast as GCC, which supplies the standard library.
  # The mutex makes LibTorch share Clang's OpenMP threads.
  local packages=(clangxx=22 compiler-rt=22 "gxx_$platform=14" llvm-openmp '_openmp_mutex=*=*_llvm' cmake ninja cli11
    fmt gtest gmock nlohmann_json libcurl openssl zlib libhwy libmatio libboost-headers cuda-nvml-dev
    libpng libjpeg-turbo mpich casadi)
  if [ -n "$cuda" ]; then
    CONDA_OVERRIDE_CUDA=$cuda conda_env cuda "libtorch[version='>=2.10,<2.15',build='cuda${cuda%%.*}*_${blas}_*']" \
      cuda-cudart-dev "cuda-crt-dev_$platform" cuda-nvtx-dev cuda-nvrtc-dev nccl "${packages[@]}"
  else
    conda_env cpu "libtorch[version='>=2.10,<2.15',build='cpu_${blas}_*']" "${packages[@]}"
  fi
  # shellcheck disable=SC2034  # read by setup.sh
  TOOLS=$ENV_PREFIX/bin CMAKE_FLAGS=("-DCMAKE_PREFIX_PATH=$ENV_PREFIX" "-DCMAKE_BUILD_RPATH=$ENV_PREFIX/lib"
    "-DCMAKE_CXX_COMPILER=$ENV_PREFIX/bin/clang++")
}

conda_peer() {
  local cuda=${1:-} build=cpu
  [ -z "$cuda" ] || build=cuda${cuda%%.*}
  CONDA_OVERRIDE_CUDA=$cuda conda_env peer python=3.12 "pytorch[version='>=2.10,<2.15',build='$build*']" \
    torchvision safetensors scipy jsonschema mypy
  # shellcheck disable=SC2034  # read by setup.sh
  PEER_PYTHON=$ENV_PREFIX/bin/python
}
