"""Numba's disk cache, made so that a fault in it costs time and nothing else."""

import contextlib
import hashlib
import pickle
import zlib
from typing import Any

from numba.core import caching, serialize


class _Entries(caching.CompileResultCacheImpl):  # type: ignore[misc]
    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        # Windows refuses a path of more than 260 characters.
        name = super().get_filename_base(fullname, abiflags)
        return hashlib.blake2s(name.encode(), digest_size=6).hexdigest()

    def reduce(self, compiled: Any) -> tuple[int, bytes]:
        content = serialize.dumps(super().reduce(compiled))
        return zlib.crc32(content), content

    def rebuild(self, target_context: Any, payload: tuple[int, bytes]) -> Any:
        checksum, content = payload
        # Damaged machine code would load, and then crash.
        if zlib.crc32(content) != checksum:
            raise ValueError("The cached kernel is damaged.")
        return super().rebuild(target_context, pickle.loads(content))


class ForgivingCache(caching.FunctionCache):  # type: ignore[misc]
    """Takes an entry that cannot be read for a missing one, and may fail to write."""

    _impl_class = _Entries

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(signature, target_context)
        except Exception:  # Unpickling damaged bytes can raise anything.
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except Exception:
            # The index may now name an entry that was not written, and that an older file has.
            with contextlib.suppress(OSError):
                self.flush()
