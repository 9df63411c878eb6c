"""Checks that no peer runs on narrower instructions than hebbkit does."""

import os
import sys
from pathlib import Path

from threadpoolctl import threadpool_info

#: Holds hebbkit and every peer to AVX2. Libraries read these as they load.
AVX2_ONLY = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+popcnt",
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "FAISS_SIMD_LEVEL": "AVX2",
}
_KERNELS_BY_BYTES = {
    64: ("skylakex", "cooperlake", "sapphirerapids", "skx", "zen4", "zen5", "avx512"),
    32: ("haswell", "zen", "avx2"),
}
_announced = set()


def hold_to_avx2():
    """Start this program again under `AVX2_ONLY`, unless that is done."""
    if not AVX2_ONLY.items() <= os.environ.items():
        os.execve(sys.executable, sys.orig_argv, {**os.environ, **AVX2_ONLY})


def kernels_in_use():
    """Return each loaded library that chooses its kernels by the processor, with its choice."""
    kernels = {
        f"{pool['internal_api']} {pool['version']} in {Path(pool['filepath']).parent.name}": kernel
        for pool in threadpool_info()
        if (kernel := pool.get("architecture"))
    }
    if faiss := sys.modules.get("faiss"):
        kernels["faiss"] = faiss.SIMDConfig.get_level_name()
    if torch := sys.modules.get("torch"):
        kernels["torch"] = torch.backends.cpu.get_cpu_capability()
    return kernels


def register_bytes(kernel):
    """Return how wide the vectors of a kernel are, from its name."""
    widths = (n for n, names in _KERNELS_BY_BYTES.items() if kernel.lower().startswith(names))
    return next(widths, 16)


def require_full_strength():
    """Print the kernels of libraries that are newly loaded, and stop if one is held back."""
    from hebbkit._engine.simd import REGISTER_BYTES

    for library, kernel in kernels_in_use().items():
        if library not in _announced:
            _announced.add(library)
            print(f"  [{library}: {kernel}]")
        if register_bytes(kernel) < REGISTER_BYTES:
            name = "SkylakeX" if REGISTER_BYTES == 64 else "Haswell"
            sys.exit(
                f"{library} runs {kernel} kernels beside our {8 * REGISTER_BYTES}-bit vectors, "
                f"so a race would be unfair. For OpenBLAS, set OPENBLAS_CORETYPE={name}."
            )
