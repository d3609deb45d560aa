"""Builds the C++ test programs, from objects that the cache keeps between them."""

from keras_gdl.runtime import cache, library, recipes, sources, toolchain

WARNINGS = ["-Wall", "-Wextra", "-Werror"]
SANITIZERS = [
    "-fsanitize=address,undefined",
    "-fno-sanitize-recover=all",
    # ASan finds what these would, and they are slow.
    "-fno-sanitize=null,object-size,pointer-overflow,vptr",
    "-fno-sanitize-address-use-after-scope",
]
_STAND_INS = sources.with_headers(sources.find("tests/emulation/**/*.*h"))
EMULATION = [
    *("-Icustom_ops/tests/emulation", "-Wno-unknown-pragmas"),
    # The cache doesn't follow an #include <...>.
    f"-DEMULATOR_{cache.key(_STAND_INS)}",
]


def emulated_kernels(flags=()):
    """The `options` for the CUDA kernels, with these flags, and the emulator."""
    common = [*EMULATION, *WARNINGS]
    return {
        **dict.fromkeys(sources.find("cuda/*.cu"), (*common, "-O1", *flags, "-xc++")),
        **dict.fromkeys(sources.find("tests/emulation/*.cc"), (*common, "-O2")),
    }


def compilers_for(options):
    return {source: [*_cxx(), *flags] for source, flags in options.items()}


def build(program, options, link_flags=(), kernel_flags=None):
    """Compiles each source of `options` with its flags, and links the CPU kernels.

    Without `kernel_flags`, those are the very objects that the libraries hold.
    """
    cxx, compilers = _cxx(), compilers_for(options)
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


def _cxx():
    return [*toolchain.cxx(), "-std=c++17", "-pthread", "-fPIC"]
