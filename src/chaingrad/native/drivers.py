"""The three functions that Python calls, which in turn call the kernels.

`run` goes through a script, up to an entry of 0. `call` first fills the row with the addresses of
a tuple of arrays, if each is as wanted. `repeat` runs the script of each row of a table.
"""

import ctypes
from collections.abc import Sequence

import numpy as np

from chaingrad.core.arrays import Array
from chaingrad.native.memory import FIRST_ARGUMENT, WANTED

GAVE_UP, DONE, UNSUITABLE = range(3)
CONTIGUOUS_AND_ALIGNED = 0x0101


class ArrayFields(ctypes.Structure):
    """How PyArrayObject_fields begins, in numpy/ndarraytypes.h."""

    _fields_ = (
        ("head", ctypes.c_char * (object.__basicsize__ - 8)),
        ("type", ctypes.c_void_p),
        ("data", ctypes.c_void_p),
        ("nd", ctypes.c_int),
        ("dimensions", ctypes.c_void_p),
        ("strides", ctypes.c_void_p),
        ("base", ctypes.c_void_p),
        ("descr", ctypes.c_void_p),
        ("flags", ctypes.c_int),
    )


def wanted(arrays: Sequence[Array]) -> Array:
    """For each, its dtype and its size, and then a 0. The caller keeps the dtypes alive."""
    return np.array([*[word for x in arrays for word in (id(x.dtype), x.size)], 0], np.int64)


def _read(name: str, kind: str, origin: str = "%array", offset: int | None = None) -> str:
    offset = getattr(ArrayFields, name).offset if offset is None else offset
    place = f"%{name}.at = getelementptr i8, ptr {origin}, i64 {offset}"
    return f"{place}\n%{name} = load {kind}, ptr %{name}.at"


DRIVERS = f"""
define i32 @run(ptr %row, ptr %script) noinline nounwind {{
begin:
  br label %next
next:
  %entry = phi ptr [%script, %begin], [%following, %call]
  %kernel = load ptr, ptr %entry
  %ended = icmp eq ptr %kernel, null
  br i1 %ended, label %end, label %call
call:
  %following = call ptr %kernel(ptr %row, ptr %entry)
  %failed = icmp eq ptr %following, null
  br i1 %failed, label %end, label %next
end:
  %outcome = phi i32 [{DONE}, %next], [{GAVE_UP}, %call]
  ret i32 %outcome
}}

define i32 @repeat(ptr %table, ptr %stop, i64 %row_bytes) nounwind {{
begin:
  br label %next
next:
  %row = phi ptr [%table, %begin], [%following, %next]
  %script = load ptr, ptr %row
  %outcome = call i32 @run(ptr %row, ptr %script)
  %following = getelementptr i8, ptr %row, i64 %row_bytes
  %fine = icmp eq i32 %outcome, {DONE}
  %more = icmp ult ptr %following, %stop
  %again = and i1 %fine, %more
  br i1 %again, label %next, label %end
end:
  ret i32 %outcome
}}

define i32 @call(ptr %row, ptr %tuple) nounwind {{
begin:
  {_read("wanted", "ptr", "%row", 8 * WANTED)}
  %items = getelementptr i8, ptr %tuple, i64 {tuple.__basicsize__}
  %addresses = getelementptr ptr, ptr %row, i64 {FIRST_ARGUMENT}
  br label %next
next:
  %i = phi i64 [0, %begin], [%following, %measured]
  %pair = getelementptr [2 x i64], ptr %wanted, i64 %i
  %dtype = load i64, ptr %pair
  %ended = icmp eq i64 %dtype, 0
  br i1 %ended, label %go, label %item
item:
  %item.at = getelementptr ptr, ptr %items, i64 %i
  %array = load ptr, ptr %item.at
  {_read("type", "i64")}
  %is_array = icmp eq i64 %type, {id(np.ndarray)}
  br i1 %is_array, label %fields, label %unsuitable
fields:
  {_read("descr", "i64")}
  {_read("flags", "i32")}
  {_read("nd", "i32")}
  {_read("dimensions", "ptr")}
  %layout = and i32 %flags, {CONTIGUOUS_AND_ALIGNED}
  %is_plain = icmp eq i32 %layout, {CONTIGUOUS_AND_ALIGNED}
  %has_dtype = icmp eq i64 %descr, %dtype
  %is_alike = and i1 %is_plain, %has_dtype
  br i1 %is_alike, label %measure, label %unsuitable
measure:
  %axis = phi i32 [0, %fields], [%next_axis, %multiply]
  %size = phi i64 [1, %fields], [%larger, %multiply]
  %is_whole = icmp eq i32 %axis, %nd
  br i1 %is_whole, label %measured, label %multiply
multiply:
  %length.at = getelementptr i64, ptr %dimensions, i32 %axis
  %length = load i64, ptr %length.at
  %larger = mul i64 %size, %length
  %next_axis = add i32 %axis, 1
  br label %measure
measured:
  {_read("data", "ptr")}
  %address.at = getelementptr ptr, ptr %addresses, i64 %i
  store ptr %data, ptr %address.at
  {_read("wanted_size", "i64", "%pair", 8)}
  %fits = icmp eq i64 %size, %wanted_size
  %following = add i64 %i, 1
  br i1 %fits, label %next, label %unsuitable
go:
  %script = load ptr, ptr %row
  %outcome = call i32 @run(ptr %row, ptr %script)
  ret i32 %outcome
unsuitable:
  ret i32 {UNSUITABLE}
}}
"""
