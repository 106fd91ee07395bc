"""Compiled kernels on disk, for any number of processes and machines at once.

numba's own cache numbers a function's signatures in an index, which processes that compile together corrupt. Here each
signature has a file that is named by all that shapes its code, and that checks itself. So nothing needs a lock, and a
file that cannot be read or written only costs a compilation.
"""

import hashlib
import os
import pickle
import secrets
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs
from numba.core import bytecode, caching, compiler, serialize

_CHECKSUM_BYTES = 32

# numba tells functions of one name apart by a count, which restarts in each process. Two processes could then give
# different code one symbol, and a third that loads both would link the wrong one.
bytecode.FunctionIdentity._unique_ids = iter(lambda: secrets.randbits(63), None)


def _folder() -> Path:
    """Named by all kernel source, as a kernel holds the code of those that it calls."""
    source = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    root = os.environ.get("SOJOURN_CACHE") or numba.config.CACHE_DIR or platformdirs.user_cache_dir("sojourn")
    return Path(root, hashlib.sha256(source).hexdigest()[:16]).absolute()


_FOLDER = _folder()
_VERSIONS = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__, np.__version__


def _checksum(path: Path, code: bytes) -> bytes:
    """With the name, so that a sound file in another's place fails too."""
    return hashlib.sha256(path.name.encode() + code).digest()


class KernelCache(caching.NullCache):
    """What numba asks before it compiles a function, and tells afterwards."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def _path(self, signature: Any, context: Any) -> Path:
        name, processor = self._function.__name__, context.codegen().magic_tuple()
        key = repr((self._function.__module__, signature, processor, _VERSIONS))
        return _FOLDER / f"{name}-{hashlib.sha256(key.encode()).hexdigest()[:32]}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        path = self._path(signature, context)
        try:
            content = path.read_bytes()
        except OSError:
            return None
        checksum, code = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if checksum != _checksum(path, code):
            return None
        context.refresh()
        return compiler.CompileResult._rebuild(context, *pickle.loads(code))

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # addresses, which hold in this process only
            return
        path, code = self._path(signature, result.target_context), serialize.dumps(result._reduce())
        draft = path.with_suffix(f".{secrets.token_hex(8)}.tmp")
        with suppress(OSError):
            _FOLDER.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_bytes(_checksum(path, code) + code)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
