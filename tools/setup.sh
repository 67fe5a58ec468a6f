#!/usr/bin/env bash
# Installs what is missing for one job: tools/setup.sh build|test|sanitize|packages|lint|bench|gpu-check|gpu-bundle BUILD_DIRECTORY
set -euo pipefail
job=$1
build=$2

system=(ninja-build libboost-context-dev libboost-dev libcereal-dev libcli11-dev libeigen3-dev libfmt-dev libhdf5-dev
  liblzf-dev libmatio-dev libopenmpi-dev libpagmo-dev libpng-dev libxbyak-dev libxxhash-dev libzip-dev
  nlohmann-json3-dev robin-map-dev zlib1g-dev
  python3-venv dataset-fashion-mnist python3-skimage) # the studies' images
python=(h5netcdf h5py matplotlib 'xarray>=2024.10') # for figures
brian=(brian2 'numpy<2.4') # Brian2 2.9 uses ndarray.ptp
jax=jax$(command -v nvidia-smi >/dev/null && echo '[cuda13]' || true)
case $job in
  sanitize)
    system+=(clang-22 libclang-rt-22-dev libomp-22-dev llvm-22)
    ;&
  test)
    system+=(libgmock-dev libgtest-dev librapidcheck-dev openmpi-bin procps python3-dev)
    python+=(jsonschema nanobind{,-backend} netCDF4 neuroconv nwbinspector pyarrow pynwb pytest pytest-xdist roiextractors scikit-learn tqdm
      "${brian[@]}" jax)
    ;;
  packages)
    system+=(git python3-dev qemu-user)
    python=(auditwheel build nanobind patchelf pytest wheel)
    ;;
  lint)
    system+=(clang-format-22 clang-tidy-22 libomp-22-dev)
    python=('ruff==0.17.8' 'mypy==2.5.0' numpy)
    ;;
  bench)
    system+=(time)
    python=(brainpy h5py numba pandas pyarrow scikit-learn threadpoolctl torch "${brian[@]}" "$jax")
    ;;
  gpu-check)
    python=(h5py "$jax")
    ;;
  gpu-bundle)
    system+=(xz-utils)
    python=(patchelf)
    ;;
esac

in_conda_environment() { [[ -d ${CONDA_PREFIX:-/nowhere}/include/eigen3 ]]; }

# A machine with an NVIDIA driver and no toolkit gets NVIDIA's own wheels, which need no root.
lacks_nvrtc() {
  command -v nvidia-smi >/dev/null && ! in_conda_environment && [[ ! -d $build/cuda ]] &&
    ! compgen -G "${CUDA_HOME:-/usr/local/cuda}/lib*/libnvrtc.so.1[23]" >/dev/null &&
    ! compgen -G "/usr/lib/*/libnvrtc.so" >/dev/null
}

install_system_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu. If the build lacks something, use environment.yml." >&2
    return
  fi
  local missing=() as_root=()
  for package in "${system[@]}"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  echo "Installing ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo)
  if ! "${as_root[@]}" apt-get update -qq ||
    ! "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"; then
    echo "They could not be installed. Without root, use environment.yml, as the README shows." >&2
    exit 1
  fi
}

pip_install() {
  [[ -x $build/venv/bin/pip ]] || python3 -m venv "$build/venv"
  "$build/venv/bin/pip" install -q --no-compile --disable-pip-version-check "$@"
}

in_conda_environment || install_system_packages
if lacks_nvrtc; then pip_install --target "$build/cuda" nvidia-{cuda-{nvrtc,runtime,nvcc,cccl},cublas}-cu12; fi
pip_install "${python[@]}"
