#!/usr/bin/env bash
# Runs clang-tidy on all C++ and device code: tools/tidy.sh BUILD_DIRECTORY JOBS CLANG_OPTION
set -euo pipefail
build=$1

# The CPU kernels are compiled once for each instruction set, and are checked once.
mkdir -p "$build/tidy"
python3 - "$build" <<'END'
import json, sys
build = sys.argv[1]
commands = {entry["file"]: entry for entry in json.load(open(f"{build}/compile_commands.json"))}
for entry in commands.values():  # nanobind defines a package name that clang-tidy takes for a subtraction
    entry["command"] = entry["command"].replace("-DNB_BACKEND_PYPI=nanobind-backend", "")
json.dump([entry for file, entry in commands.items() 
           if not file.endswith("embedded.cpp") and "/site-packages/" not in file],
          open(f"{build}/tidy/compile_commands.json", "w"))
END
run-clang-tidy-22 -p "$build/tidy" -j "$2" -extra-arg="$3" -quiet 2>&1 | { grep -E -A3 'warning:|error:' || true; }
clang-tidy-22 -quiet --extra-arg-before=-xc++-header \
  kernels/cuda/{arrays,resident,by_source,build,persistent,small_product}.cuh -- \
  -std=c++20 -I. -DHEBBLY_KERNELS_ON_HOST -include tests/support/cuda_on_host.hpp
