"""Making Numba optimise a kernel once, as a whole.

Numba optimises every function and turns it into machine code together with all that it calls, so
a deep chain of helpers is compiled many times over. These pipelines only link the helpers, and let
the kernel treat them as its own. They reach into Numba, so they apply only to versions on which
they were tried; any other takes longer to compile and gives the same results.

The first search compiles in 66 s of CPU time with these pipelines and in 94 s without them, each
measured once with Numba 0.68 on x86-64.
"""

from typing import Any

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

_TRIED = ((0, 61), (0, 68))


class _HelperLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        _relink(self._shared_module, "external", "linkonce_odr")
        for linkage in ("external", "linkonce_odr"):  # no machine code is made for these
            _relink(self._final_module, linkage, "available_externally")


class _KernelLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        _relink(self._final_module, "linkonce_odr", "internal")  # drops their unused arguments
        super()._optimize_final_module()


def _relink(module: Any, old: str, new: str) -> None:
    for function in module.functions:
        if not function.is_declaration and function.linkage.name == old:
            function.linkage = new


class _HelperPipeline(Compiler):
    library_class: type = _HelperLibrary

    def compile_extra(self, function: Any) -> Any:
        codegen = self.state.targetctx.codegen()
        self.state.library = self.library_class(codegen, function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class _KernelPipeline(_HelperPipeline):
    library_class = _KernelLibrary


def pipeline(is_kernel: bool) -> type:
    if not _TRIED[0] <= tuple(numba.version_info.short) <= _TRIED[1]:
        return Compiler
    return _KernelPipeline if is_kernel else _HelperPipeline
