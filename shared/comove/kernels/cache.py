"""Compiled kernels on disk: a file for each version of the source, signature and CPU.

numba's own cache watches only a kernel's file, though it compiles in the kernels and constants of others. It numbers
its files in an index, which two processes that compile at once can get crossed. And before it loads anything it
imports the whole compiler, which takes longer than most commands' work.
"""

import hashlib
import os
import pickle
import re
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

_IMPORT = re.compile(rb"\n(?:from|import) ([\w.]+)")


@cache
def _fingerprint(name: str) -> bytes:
    """A hash of a module's source, and of the sources that it imports from this project, however indirectly."""
    module = sys.modules[name]
    source = Path(module.__file__ or "").read_bytes()
    # A constant does not know which module it came from, so the import statements are read too.
    imported = {found.decode() for found in _IMPORT.findall(b"\n" + source)}
    imported |= {value.__name__ for value in vars(module).values() if isinstance(value, ModuleType)}
    ours = [other for other in sorted(imported) if other.startswith("comove") and other in sys.modules]
    # A package lists the submodules that happen to be loaded, which differ from run to run.
    files = [other for other in ours if not hasattr(sys.modules[other], "__path__")]
    return hashlib.sha256(b"".join([source, *map(_fingerprint, files)])).digest()


class KernelCache(NullCache):  # type: ignore[misc]
    """It reads from `COMOVE_KERNELS` too, where an image has kernels that were compiled when it was built."""

    def __init__(self, function: Callable[..., Any], role: str) -> None:
        self._function, self._name = function, f"{function.__module__}.{function.__name__.strip('<>')}.{role}"
        self._version = _fingerprint(function.__module__)  # Now, since an upgrade may replace the source later.

    @cached_property
    def cache_path(self) -> str | None:
        try:
            return str(CompileResultCacheImpl(self._function).locator.get_cache_path())
        except RuntimeError:  # numba can write neither beside the source nor in the user's cache folder.
            return None

    def _file_name(self, signature: Any, context: Any) -> str:
        compiler = numba.__version__, sys.implementation.cache_tag, numba.config.BOUNDSCHECK
        key = self._function.__code__.co_firstlineno, list(map(str, signature)), context.codegen().magic_tuple()
        return f"{self._name}.{hashlib.sha256(repr((self._version, compiler, key)).encode()).hexdigest()[:20]}.nbc"

    def load_overload(self, signature: Any, context: Any) -> Any:
        name = self._file_name(signature, context)
        for folder in filter(None, (self.cache_path, os.environ.get("COMOVE_KERNELS"))):
            # It may name an argument's class that has since been moved.
            with suppress(OSError, AttributeError, ImportError, EOFError, pickle.UnpicklingError):
                stored_for, parts = pickle.loads(Path(folder, name).read_bytes())
                if stored_for == tuple(signature):
                    rtsys.initialize(context)
                    return CompileResult._rebuild(context, *parts)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if self.cache_path is None:
            warnings.warn("kernels are compiled on every run: set NUMBA_CACHE_DIR to a writable folder", stacklevel=1)
            return
        assert not compiled.library.has_dynamic_globals, f"{self._name} holds an address, so it cannot be cached"
        # The last part has the globals of numba's own functions. No kernel reads them, and they would be imported.
        parts = *compiled._reduce()[:-1], ()
        path = Path(self.cache_path, self._file_name(signature, compiled.target_context))
        partial = path.with_suffix(f".{os.urandom(8).hex()}.partial")
        with suppress(OSError):  # A full disk costs only time.
            try:
                partial.write_bytes(dumps((tuple(signature), parts)))
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
