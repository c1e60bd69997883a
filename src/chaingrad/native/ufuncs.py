"""Calling a ufunc's own inner loop, so that exp and matmul are exactly NumPy's."""

import ctypes
from collections.abc import Sequence

import numpy as np

from chaingrad.core.arrays import DType
from chaingrad.native.kernel import Cursor, Kernel


class Ufunc(ctypes.Structure):
    """How PyUFuncObject begins, in numpy/ufuncobject.h."""

    _fields_ = (
        ("head", ctypes.c_char * object.__basicsize__),
        ("nin", ctypes.c_int),
        ("nout", ctypes.c_int),
        ("nargs", ctypes.c_int),
        ("identity", ctypes.c_int),
        ("functions", ctypes.POINTER(ctypes.c_void_p)),
        ("data", ctypes.POINTER(ctypes.c_void_p)),
    )


class InnerLoop:
    """False if the ufunc has no public loop for these types: those of its operands and result."""

    def __init__(self, ufunc: np.ufunc, dtypes: Sequence[DType]) -> None:
        signature = f"{''.join([dtype.char for dtype in dtypes[:-1]])}->{dtypes[-1].char}"
        fields = Ufunc.from_address(id(ufunc))
        self._function = self._data = 0
        if signature in ufunc.types and fields.functions:
            i = ufunc.types.index(signature)
            self._function, self._data = fields.functions[i], (fields.data and fields.data[i]) or 0

    def __bool__(self) -> bool:
        return bool(self._function)

    def call(
        self,
        kernel: Kernel,
        cursors: Sequence[Cursor],
        lengths: Sequence[int],
        steps: Sequence[int],
    ) -> None:
        """`steps` are in bytes."""
        sizes = [kernel.stacked("i64", list(map(kernel.parameter, x))) for x in (lengths, steps)]
        function, data = (
            kernel.let(f"inttoptr i64 {kernel.parameter(x)} to ptr")
            for x in (self._function, self._data)
        )
        pointers = kernel.stacked("ptr", [cursor.pointer for cursor in cursors])
        kernel.do(f"call void {function}(ptr {', ptr '.join([pointers, *sizes, data])})")
