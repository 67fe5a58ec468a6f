#!/usr/bin/env bash
# Packs a build with tests into BUILD_DIRECTORY/gpu-bundle/hebbly-gpu.tar.xz, which runs from any
# directory on a GPU host that has no package registry. The host supplies glibc, CUDA and Python.
# Usage, from the project's root: tools/gpu_bundle.sh BUILD_DIRECTORY
set -euo pipefail
build=$1
staging=$(mktemp -d)
trap 'rm -rf "$staging"' EXIT
bundle=$staging/hebbly-gpu
mkdir -p "$bundle"/{bin,lib,share,source} "$build/gpu-bundle"

cp "$build"/bin/hebbly{,_tests} "$bundle/bin"
cp "$build"/lib/libhebbly_*.so "$bundle/lib"
rm -f "$bundle"/lib/libhebbly_{mpi,cmaes}.so # no check needs them, and their libraries are large
ldd "$build"/bin/hebbly{,_tests} | awk '$2 == "=>" && $3 ~ /^\// {print $1, $3}' | sort -u |
  grep -Ev '^lib(c|m|dl|pthread|rt|resolv)\.so' |
  while read -r name path; do cp -L "$path" "$bundle/lib/$name"; done
strip "$bundle"/{bin,lib}/*
for file in "$bundle"/{bin,lib}/*; do
  # DT_RPATH, unlike DT_RUNPATH, also applies when NVRTC loads its own built-ins.
  "$build/venv/bin/patchelf" --force-rpath --set-rpath '$ORIGIN/../lib:/usr/local/cuda/lib64' "$file"
done

cp -rL "$build/share/hebbly" "$bundle/share"
rm -r "$bundle/share/hebbly/python/hebbly" # its extension module fits only this machine's Python
git ls-files -z -co --exclude-standard bench examples models tests |
  tar --null -cT - | tar -xC "$bundle/source"
git describe --always --dirty >"$bundle/source/COMMIT"

# The studies and the layered benchmarks read these datasets.
mkdir -p "$bundle/data/skimage/data"
cp -r /usr/share/datasets/fashion-mnist "$bundle/data"
grep -rhoP 'dataset:\Kskimage/[^"]+' models | sort -u |
  while read -r image; do cp "/usr/lib/python3/dist-packages/$image" "$bundle/data/$image"; done

cat >"$bundle/gpu-check" <<'SCRIPT'
#!/bin/sh
bundle=$(dirname "$(realpath "$0")")
HEBBLY_DATA=$bundle/data exec python3 "$bundle/source/bench/check_gpu.py" --build "$bundle" "$@"
SCRIPT
chmod +x "$bundle/gpu-check"

tar -cC "$staging" hebbly-gpu | xz -T0 -2 >"$build/gpu-bundle/hebbly-gpu.tar.xz"
du -h "$build/gpu-bundle/hebbly-gpu.tar.xz"
