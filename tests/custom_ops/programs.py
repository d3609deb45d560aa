"""Builds the C++ test programs, from objects that the cache keeps between them."""

from keras_gdl.native import library, recipes, sources, toolchain

WARNINGS = ["-Wall", "-Wextra", "-Werror"]
SANITIZERS = [
    "-fsanitize=address,undefined",
    "-fno-sanitize-recover=all",
    # ASan finds what these would, and they are slow.
    "-fno-sanitize=null,object-size,pointer-overflow,vptr",
    "-fno-sanitize-address-use-after-scope",
]


def build(program, options, link_flags=(), kernel_flags=None):
    """Compiles each source of `options` with its flags, and links the CPU kernels.

    Without `kernel_flags`, those are the very objects that the libraries hold.
    """
    cxx = [*toolchain.cxx(), "-std=c++17", "-pthread", "-fPIC"]
    compilers = {source: [*cxx, *flags] for source, flags in options.items()}
    if kernel_flags is None:
        compilers |= recipes.kernel_compilers()
    else:
        for source, vector_flags in sources.cpu_kernels().items():
            compilers[source] = [*cxx, *kernel_flags, *vector_flags]
    objects = library.objects(
        toolchain.Commands(toolchain.cxx_version(), compilers, cxx)
    )
    toolchain.run([*cxx, *link_flags, *objects, "-o", str(program)])
    return program


def on_kernels(folder, patterns, sanitized, shared=False):
    """Builds the sources in custom_ops/ that match, on the CPU kernels."""
    flags = ["-O1", *(SANITIZERS if sanitized else WARNINGS)]
    options = {s: flags for pattern in patterns for s in sources.find(pattern)}
    link = [*flags, "-shared"] if shared else flags
    return str(build(folder / "program", options, link, flags if sanitized else None))
