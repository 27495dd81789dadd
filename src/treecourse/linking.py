"""Making Numba optimise a kernel once, as a whole.

Numba optimises every function and turns it into machine code together with all that it calls, so
a deep chain of helpers is compiled many times over. These pipelines only collect the helpers, and
let the kernel treat them as its own. They reach into Numba, so they apply only to versions on which
they were tried; any other takes longer to compile and gives the same results.

On the latest of those, the search and the trees are compiled as plain loops. Theirs are short and
jump about in memory, so they are neither unrolled nor vectorised. And only a constant index may
count from an array's end, which spares every other look-up a test of its sign.
"""

import gc
from typing import Any

import numba
from llvmlite import binding as llvm
from numba.core import ir, types
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import LoweringPass, register_pass
from numba.core.runtime import rtsys
from numba.core.typed_passes import IRLegalization

_VERSION = tuple(numba.version_info.short)
_OLDEST, _NEWEST = (0, 61), (0, 68)  # that were tried
_PLAIN_MODULES = ("treecourse.search.kernel.", "treecourse.trees")
# Numba's passes for parts of Python that those modules do not use.
_IDLE_PASSES = {
    "WithLifting",
    "InlineClosureLikes",
    "RewriteSemanticConstants",
    "DeadBranchPrune",
    "RewriteDynamicRaises",
    "MakeFunctionToJitFunction",
    "InlineInlinables",
    "FindLiterallyCalls",
    "LiteralUnroll",
    "LiteralPropagationSubPipelinePass",
    "InlineOverloads",
}


class _LinkedLibrary(JITCodeLibrary):
    is_plain = False
    is_apart = False  # never inlined: one huge function is slow to optimise, and short of registers

    def add_linking_library(self, library: Any) -> None:
        """With all that it calls. Callers come first, as the linker skips what none calls yet."""
        super().add_linking_library(library)
        libraries = [*self._linking_libraries, *getattr(library, "callees", ())]
        self._linking_libraries: list[Any] = list(dict.fromkeys(reversed(libraries)))[::-1]

    def _optimize_functions(self, module: Any) -> None:
        if not self.is_plain:
            super()._optimize_functions(module)
            return
        module.data_layout = self._codegen._data_layout
        passes = llvm.create_new_module_pass_manager()  # just enough to make the code small
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_dead_code_elimination_pass()
        passes.run(module, self._codegen._pass_builder())


class _HelperLibrary(_LinkedLibrary):
    def finalize(self) -> None:
        self.callees, self._linking_libraries = self._linking_libraries, []
        super().finalize()

    def _verify_declare_only_symbols(self) -> None:
        """The kernel links what this calls, and checks it then."""

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        for function in self._shared_module.functions if self.is_plain and self.is_apart else ():
            if not function.is_declaration and function.linkage.name == "external":
                function.add_function_attribute("noinline")
        _relink(self._shared_module, "external", "linkonce_odr")
        for linkage in ("external", "linkonce_odr"):  # no machine code is made for these
            _relink(self._final_module, linkage, "available_externally")


class _KernelLibrary(_LinkedLibrary):
    def _optimize_final_module(self) -> None:
        _relink(self._final_module, "linkonce_odr", "internal")  # drops their unused arguments
        if not self.is_plain:
            super()._optimize_final_module()
            return
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
        builder = llvm.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


def _relink(module: Any, old: str, new: str) -> None:
    for function in module.functions:
        if not function.is_declaration and function.linkage.name == old:
            function.linkage = new


@register_pass(mutates_CFG=False, analysis_only=False)
class _PlainSteps(LoweringPass):
    """Make indices unsigned, and drop each `del`, since no references are counted."""

    _name = "treecourse_plain_steps"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for step, signature in list(state.calltypes.items()):
            is_look_up = isinstance(step, ir.SetItem) or getattr(step, "op", None) == "getitem"
            if is_look_up and isinstance(signature.args[0], types.Array):
                array, index, *value = signature.args
                del state.calltypes[step]
                state.calltypes[step] = signature.replace(args=(array, _unsigned(index), *value))
        for block in state.func_ir.blocks.values():
            block.body = [step for step in block.body if not isinstance(step, ir.Del)]
        return True


def _unsigned(index: Any) -> Any:
    if isinstance(index, types.Tuple | types.UniTuple):
        return types.BaseTuple.from_types([_unsigned(part) for part in index])
    return types.uintp if isinstance(index, types.Integer) else index


class _HelperPipeline(Compiler):
    library_class: type = _HelperLibrary

    def compile_extra(self, function: Any) -> Any:
        codegen = self.state.targetctx.codegen()
        self.state.library = self.library_class(codegen, function.__qualname__)
        self.state.library.enable_object_caching()
        is_listed = function.__module__.startswith(_PLAIN_MODULES)
        self.state.library.is_plain = is_listed and _VERSION == _NEWEST
        self.state.library.is_apart = not self.state.flags.forceinline
        return super().compile_extra(function)

    def define_pipelines(self) -> Any:
        (manager,) = super().define_pipelines()
        if self.state.library.is_plain:
            manager.passes = [one for one in manager.passes if one[0].__name__ not in _IDLE_PASSES]
            manager.add_pass_after(_PlainSteps, IRLegalization)
            manager.finalize()
        return [manager]


class _KernelPipeline(_HelperPipeline):
    library_class = _KernelLibrary

    def compile_extra(self, function: Any) -> Any:
        """Compiling makes millions of objects that live on, so collecting garbage only slows it."""
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


class _QuickCache(FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba would first import all that it can compile, which is a quarter of a short run."""
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def with_quick_cache(kernel: Any) -> Any:
    if _VERSION == _NEWEST:
        kernel._cache = _QuickCache(kernel.py_func)
    return kernel


def pipeline(is_kernel: bool) -> type:
    if not _OLDEST <= _VERSION <= _NEWEST:
        return Compiler
    return _KernelPipeline if is_kernel else _HelperPipeline
