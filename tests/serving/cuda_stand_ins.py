"""Builds libraries that let onnxruntime's CUDA provider load a file without a GPU.

They allocate and copy in the host's memory, and all else in them does nothing. So
the provider chooses its nodes as on a GPU, but can run none of its own.
"""

import importlib.util
import re
import subprocess
import sys
from pathlib import Path

ALLOCATE = "(void** p, size_t size) { *p = malloc(size); return 0; }"
COPY = "(void* to, void* from, size_t size) { memcpy(to, from, size); return 0; }"
WORKING = {
    "cudaGetDeviceCount": "(int* count) { *count = 1; return 0; }",
    "cudaMalloc": ALLOCATE,
    "cudaMallocHost": ALLOCATE,
    # Zeros are a stream for the emulated kernels.
    "cudaStreamCreateWithFlags": "(void** p) { *p = calloc(1, 64); return 0; }",
    "cudaMemcpy": COPY,
    "cudaMemcpyAsync": COPY,
}


def main(folder):
    package = Path(importlib.util.find_spec("onnxruntime").origin).parent
    provider = package / "capi" / "libonnxruntime_providers_cuda.so"
    listing = subprocess.check_output(
        ["readelf", "-Wd", "--dyn-syms", provider], text=True
    )
    functions = set(re.findall(r" UND ((?:__)?cu\w+)", listing))
    lines = [f"int {f}{WORKING.get(f, '() { return 0; }')}" for f in sorted(functions)]
    folder.mkdir()
    source = folder / "stand_in.c"
    source.write_text("\n".join(["#include <stdlib.h>", "#include <string.h>", *lines]))
    for name in re.findall(r"Shared library: \[(libcu[\w.]+)\]", listing):
        # The provider asks for symbols whose version is their library's name.
        link = f"-Wl,-soname,{name},--default-symver"
        subprocess.check_call(
            ["cc", "-shared", "-fPIC", link, source, "-o", folder / name]
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
