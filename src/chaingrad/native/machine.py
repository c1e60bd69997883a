"""Turning kernels into machine code."""

import ctypes
import functools
from collections.abc import Iterable, Sequence

from chaingrad.native.drivers import DRIVERS
from chaingrad.native.plan import Target

try:
    import llvmlite.binding as llvm

    if llvm.llvm_version_info < (20,):  # as one that came with an older Numba is
        raise ImportError
except ImportError:
    raise ImportError(
        "Compiling needs llvmlite 0.45 or later: pip install 'chaingrad[native]'"
    ) from None


@functools.cache
def host() -> Target:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features().flatten()
    return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def object_code(kernels: Sequence[str], declarations: Iterable[str], target: Target) -> bytes:
    """No optimisation pass is run: the kernels are vectors and loops already."""
    functions = [
        f"define ptr @kernel{i}(ptr %row, ptr %entry) nounwind {{\n{text}\n}}"
        for i, text in enumerate(kernels)
    ]
    text = "\n".join([DRIVERS, *functions, *declarations])
    # A context of its own, since a context never frees the constants that it has seen.
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        return _machine(target).emit_object(module)  # type: ignore[no-any-return]


def _machine(target: Target) -> llvm.TargetMachine:
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, opt=1, jit=True
    )


class Code:
    """Loaded kernels. Their memory is freed with this object."""

    def __init__(
        self, kernels: Sequence[str], declarations: Iterable[str], target: Target, holds_gil: bool
    ) -> None:
        self._engine = engine = llvm.create_mcjit_compiler(
            llvm.parse_assembly(""), _machine(target)
        )
        engine.add_object_file(
            llvm.ObjectFileRef.from_data(object_code(kernels, declarations, target))
        )
        engine.finalize_object()
        find = engine.get_function_address
        self.address = {text: find(f"kernel{i}") for i, text in enumerate(kernels)}
        function_type, pointer = (
            ctypes.PYFUNCTYPE if holds_gil else ctypes.CFUNCTYPE,
            ctypes.c_void_p,
        )
        self.run = function_type(ctypes.c_int, pointer, pointer)(find("run"))
        self.call = function_type(ctypes.c_int, pointer, ctypes.py_object)(find("call"))
        self.repeat = function_type(ctypes.c_int, pointer, pointer, ctypes.c_int64)(find("repeat"))
