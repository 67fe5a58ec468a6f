"""Turns a wheel that was built on Debian or Ubuntu into a manylinux wheel.

The result bundles its shared libraries, and carries the licence texts of all third-party code.
"""

import argparse
import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

# MPI must be the cluster's own. CUDA comes from the driver, a toolkit or NVIDIA's wheels.
EXTERNAL_LIBRARIES = ("libmpi", "libcuda", "libcublas", "libnvrtc")
# The Debian packages whose code is compiled or linked into Hebbly's own files.
COMPILED_IN_PACKAGES = (
    "libboost-dev",
    "libcereal-dev",
    "libcli11-dev",
    "libeigen3-dev",
    "libstdc++6",
    "libxbyak-dev",
    "libxxhash-dev",
    "nlohmann-json3-dev",
    "robin-map-dev",
)
COMMON_LICENSES = Path("/usr/share/common-licenses")


def run_tool(*arguments: str | Path, **environment: str) -> None:
    search_path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(arguments, check=True, env=os.environ | {"PATH": search_path} | environment)


def unpack_wheel(wheel: Path, directory: Path) -> Path:
    run_tool("wheel", "unpack", "--dest", directory, wheel)
    [root] = directory.iterdir()
    return root


def build_curl_stub(command: Path, directory: Path) -> None:
    """Writes a libcurl whose functions abort, for auditwheel to bundle in place of the real one.

    HDF5 calls curl only in its S3 driver, which Hebbly never selects. The real library would bring
    over twenty others, among them seven under the LGPL.
    """
    dependencies = subprocess.check_output(["ldd", command], text=True)
    symbols = subprocess.check_output(
        ["nm", "--dynamic", "--undefined-only", *re.findall(r"=> (\S*libhdf5\S*)", dependencies)],
        text=True,
    )
    versions = dict(re.findall(r"U (curl_\w+)@(\w+)", symbols))
    [version] = set(versions.values())
    source, version_script = directory / "curl.c", directory / "curl.map"
    source.write_text("".join(f"void {name}(void) {{ __builtin_abort(); }}\n" for name in versions))
    version_script.write_text(f"{version} {{ global: *; }};")
    linker_options = f"-Wl,-soname,libcurl.so.4,--version-script={version_script}"
    run_tool("gcc", "-shared", "-fPIC", linker_options, source, "-o", directory / "libcurl.so.4")


def find_debian_package(bundled_library: Path) -> str:
    """auditwheel has appended a hash to the library's name."""
    name = re.sub(r"-[0-9a-f]{8}\.so.*", "", bundled_library.name)
    owners = subprocess.check_output(["dpkg-query", "--search", f"*/{name}.so.*"], text=True)
    return owners.partition(":")[0]


def copy_licenses(root: Path) -> None:
    [metadata] = root.glob("*.dist-info")
    directory = metadata / "licenses" / "third-party"
    directory.mkdir(parents=True)
    libraries = [path for path in root.glob("*.libs/*") if not path.name.startswith("libcurl-")]
    for package in {*COMPILED_IN_PACKAGES, *map(find_debian_package, libraries)}:
        text = Path("/usr/share/doc", package, "copyright").read_bytes()
        (directory / f"{package}.txt").write_bytes(text)
        # Debian's files refer to the commonest licences by their paths.
        for path in COMMON_LICENSES.iterdir():
            if re.search(rb"common-licenses/%b(?![\w-]|\.\d)" % path.name.encode(), text):
                shutil.copy(path, directory)
    [nanobind] = (
        path
        for path in importlib.metadata.files("nanobind") or []
        if path.name == "LICENSE" and path.parts[0].endswith(".dist-info")
    )
    (directory / "nanobind.txt").write_bytes(nanobind.read_binary())


def repair_wheel(wheel: Path, output_directory: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        build_curl_stub(unpack_wheel(wheel, directory / "input") / "hebbly/bin/hebbly", directory)
        exclusions = [f"--exclude={library}.so*" for library in EXTERNAL_LIBRARIES]
        run_tool(
            "auditwheel",
            "repair",
            "--wheel-dir",
            directory,
            *exclusions,
            wheel,
            LD_LIBRARY_PATH=name,
        )
        [repaired] = directory.glob("*.whl")
        root = unpack_wheel(repaired, directory / "output")
        copy_licenses(root)
        output_directory.mkdir(exist_ok=True)
        run_tool("wheel", "pack", "--dest-dir", output_directory, root)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("output_directory", type=Path)
    options = parser.parse_args()
    repair_wheel(options.wheel, options.output_directory)
