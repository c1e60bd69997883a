"""Writing one function of LLVM IR: vectors, loops, loads and stores.

A kernel names no address. It finds its operands in its entry of a script, each as a base and an
offset, and returns the next entry. Its loops' counts are there too, so that steps that do the same
to arrays of other lengths share one kernel, which saves most of the time that compiling takes.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from chaingrad.core.arrays import DType
from chaingrad.native.memory import View

BOOL, INDEX = np.dtype(bool), np.dtype(np.int64)


def is_supported(dtype: DType) -> bool:
    return dtype.isnative and (dtype.kind in "biu" or dtype.char in "fd")


def element_type(dtype: DType) -> str:
    """As it is stored. In a register a boolean is one bit."""
    return {"f": "float", "d": "double"}.get(dtype.char, f"i{8 * dtype.itemsize}")


class Vector(NamedTuple):
    name: str
    dtype: DType
    width: int

    @classmethod
    def constant(cls, number: Any, dtype: DType, width: int) -> Vector:
        if dtype.kind == "f":  # LLVM takes a float as the bits of the same double
            text = "0x" + struct.pack(">d", dtype.type(number)).hex()
        else:
            text = str(int(dtype.type(number)))
        return cls(f"splat ({cls('', dtype, width).element} {text})", dtype, width)

    @property
    def element(self) -> str:
        return "i1" if self.dtype == BOOL else element_type(self.dtype)

    @property
    def type(self) -> str:
        return f"<{self.width} x {self.element}>"

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


class Cursor(NamedTuple):
    """A place in a view, and the strides of the axes that are still to be indexed."""

    pointer: str
    dtype: DType
    strides: tuple[int, ...]


@dataclass
class Accumulator:
    value: Vector


class Kernel:
    def __init__(self) -> None:
        self.operands: list[View | int] = []
        self.declarations: set[str] = set()
        self._header: list[str] = []  # what is read once, before any loop
        self._lines: list[str] = []
        self._count, self._words, self._block = 0, 1, "begin"

    def text(self) -> str:
        """The function, but for its `define` line."""
        end = f"%next = getelementptr i64, ptr %entry, i64 {self._words}\nret ptr %next"
        return "\n".join(["begin:", *self._header, *self._lines, end, "fail:\nret ptr null"])

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def let(self, instruction: str) -> str:
        self.do(f"{(name := self._fresh('%v'))} = {instruction}")
        return name

    def _fresh(self, stem: str) -> str:
        self._count += 1
        return f"{stem}{self._count}"

    def _begin_block(self, name: str) -> None:
        self.do(f"{name}:")
        self._block = name

    # Memory

    def _once(self, instruction: str) -> str:
        self._header.append(f"{(name := self._fresh('%v'))} = {instruction}")
        return name

    def _next_word(self) -> str:
        place = self._once(f"getelementptr i64, ptr %entry, i64 {self._words}")
        self._words += 1
        return self._once(f"load i64, ptr {place}")

    def parameter(self, number: int) -> str:
        self.operands.append(number)
        return self._next_word()

    def operand(self, view: View) -> Cursor:
        self.operands.append(view)
        place = self._once(f"getelementptr ptr, ptr %row, i64 {self._next_word()}")
        base = self._once(f"load ptr, ptr {place}")
        pointer = self._once(f"getelementptr i8, ptr {base}, i64 {self._next_word()}")
        return Cursor(pointer, view.dtype, view.strides)

    def number(self, number: Any, dtype: DType, width: int) -> Vector:
        """A float is a parameter, unless it is one that LLVM can make use of knowing."""
        if dtype.kind != "f" or number in (0, 1):
            return Vector.constant(number, dtype, width)
        word = self.parameter(np.float64(dtype.type(number)).view(np.int64).item())
        x = Vector(self._once(f"bitcast i64 {word} to <1 x double>"), np.dtype(float), 1)
        return self.shuffled(self.cast(x, dtype), [0] * width)

    def stacked(self, kind: str, items: Sequence[object]) -> str:
        """A pointer to an array of `items` on the stack."""
        array = self._once(f"alloca [{len(items)} x {kind}]")
        for i, item in enumerate(items):
            place = self.let(f"getelementptr {kind}, ptr {array}, i64 {i}")
            self.do(f"store {kind} {item}, ptr {place}")
        return array

    def at(self, cursor: Cursor, *indices: str | int) -> Cursor:
        """Index its first axes."""
        for index, stride in zip(indices, cursor.strides):
            cursor = self.moved(cursor, index, stride)
        return cursor._replace(strides=cursor.strides[len(indices) :])

    def moved(self, cursor: Cursor, steps: str | int, stride: int) -> Cursor:
        if not steps or not stride:
            return cursor
        if isinstance(steps, int) or stride < 0:
            by = steps * stride if type(steps) is int else self.let(f"mul i64 {steps}, {stride}")
            steps, stride = by, 1
        unit = f"[{stride} x {element_type(cursor.dtype)}]"
        pointer = self.let(f"getelementptr inbounds {unit}, ptr {cursor.pointer}, i64 {steps}")
        return cursor._replace(pointer=pointer)

    def load(self, cursor: Cursor, width: int, stride: int) -> Vector:
        """`width` elements, `stride` apart."""
        stored = np.dtype(np.uint8) if cursor.dtype == BOOL else cursor.dtype
        x = Vector("poison", stored, width)
        if stride == 1 or width == 1:
            x = x._replace(name=self.let(f"load {x.type}, ptr {cursor.pointer}, align 1"))
        else:
            for lane in range(width if stride else 1):
                place = self.moved(cursor, lane, stride).pointer
                element = self.let(f"load {x.element}, ptr {place}, align 1")
                x = x._replace(
                    name=self.let(f"insertelement {x}, {x.element} {element}, i32 {lane}")
                )
            x = x if stride else self.shuffled(x, [0] * width)
        return self.cast(x, cursor.dtype)

    def store(self, cursor: Cursor, x: Vector) -> None:
        x = self.cast(x, cursor.dtype)
        x = self.cast(x, np.dtype(np.uint8)) if x.dtype == BOOL else x
        self.do(f"store {x}, ptr {cursor.pointer}, align 1")

    # Vectors

    def binary(self, instruction: str, a: Vector, b: Vector) -> Vector:
        dtype = BOOL if "cmp" in instruction else a.dtype
        return Vector(self.let(f"{instruction} {a}, {b.name}"), dtype, a.width)

    def select(self, condition: Vector, a: Vector, b: Vector) -> Vector:
        return a._replace(name=self.let(f"select {condition}, {a}, {b}"))

    def intrinsic(self, name: str, *operands: Vector) -> Vector:
        x = operands[0]
        function = f"{x.type} @llvm.{name}.v{x.width}f{8 * x.dtype.itemsize}"
        self.declarations.add(f"declare {function}({', '.join([x.type] * len(operands))})")
        return x._replace(name=self.let(f"call {function}({', '.join(map(str, operands))})"))

    def shuffled(self, x: Vector, lanes: Sequence[int], more: Vector | None = None) -> Vector:
        """Lanes past the end of `x` are those of `more`."""
        mask = f"<{len(lanes)} x i32> <{', '.join([f'i32 {lane}' for lane in lanes])}>"
        name = self.let(f"shufflevector {x}, {more or x._replace(name='poison')}, {mask}")
        return Vector(name, x.dtype, len(lanes))

    def cast(self, x: Vector, dtype: DType) -> Vector:
        result, (old, new) = x._replace(dtype=dtype), (x.dtype.kind, dtype.kind)
        if result.type == x.type:
            return result
        if new == "b":
            zero = Vector.constant(0, x.dtype, x.width)
            return self.binary("fcmp une" if old == "f" else "icmp ne", x, zero)
        widens = old == "b" or dtype.itemsize > x.dtype.itemsize
        if old == new == "f":
            instruction = "fpext" if widens else "fptrunc"
        elif new == "f":
            instruction = "sitofp" if old == "i" else "uitofp"
        elif old == "f":  # what a number out of range turns into is NumPy's to say
            limits = np.iinfo(dtype)
            for comparison, end in (("ogt", limits.min - 1), ("olt", limits.max + 1)):
                limit = Vector.constant(float(end), x.dtype, x.width)
                self.require(self.binary(f"fcmp {comparison}", x, limit))
            instruction = "fptosi" if new == "i" else "fptoui"
        else:
            instruction = "trunc" if not widens else "sext" if old == "i" else "zext"
        return result._replace(name=self.let(f"{instruction} {x} to {result.type}"))

    # Control

    def require(self, holds: Vector) -> None:
        bits = self.let(f"bitcast {holds} to i{holds.width}")
        everywhere, onward = self.let(f"icmp eq i{holds.width} {bits}, -1"), self._fresh("fine")
        self.do(f"br i1 {everywhere}, label %{onward}, label %fail")
        self._begin_block(onward)

    def loop(self, n: int, carried: Sequence[Accumulator] = ()) -> Iterator[str | int]:
        """The body of `for i in kernel.loop(n)` is written once, and runs n times."""
        return iter(range(n)) if n <= 1 else self._loop(n, carried)

    def _loop(self, n: int, carried: Sequence[Accumulator]) -> Iterator[str]:
        before, body, index = self._block, self._fresh("loop"), self._fresh("%i")
        self.do(f"br label %{body}")
        self._begin_block(body)
        top, initial = len(self._lines), [each.value for each in carried]
        names = [self._fresh("%sum") for _ in carried]
        for each, name in zip(carried, names):
            each.value = each.value._replace(name=name)
        yield index
        following = self.let(f"add nuw nsw i64 {index}, 1")
        self._lines[top:top] = [
            f"{index} = phi i64 [0, %{before}], [{following}, %{self._block}]"
        ] + [
            f"{name} = phi {x.type} [{x.name}, %{before}], [{each.value.name}, %{self._block}]"
            for name, x, each in zip(names, initial, carried)
        ]
        is_last = self.let(f"icmp eq i64 {following}, {self.parameter(n)}")
        self.do(f"br i1 {is_last}, label %{body}.end, label %{body}")
        self._begin_block(f"{body}.end")

    def loops(
        self, shape: Sequence[int], cursors: Sequence[Cursor], carried: Sequence[Accumulator] = ()
    ) -> Iterator[Sequence[Cursor]]:
        """Nested loops over the first axes of the cursors."""
        if not shape:
            yield cursors
            return
        for index in self.loop(shape[0], carried):
            yield from self.loops(shape[1:], [self.at(each, index) for each in cursors], carried)

    def chunks(
        self, n: int, width: int, overlap: bool = True, carried: Sequence[Accumulator] = ()
    ) -> Iterator[tuple[str | int, int]]:
        """The start and the width of each chunk of n elements.

        With `overlap` the last one does some elements again, which saves writing the body twice.
        """
        count, rest = divmod(n, width)
        for index in self._loop(count + (overlap and rest > 0), carried) if count and n > 1 else ():
            start = self.let(f"mul nuw nsw i64 {index}, {width}")
            if overlap and rest:
                self.declarations.add("declare i64 @llvm.umin.i64(i64, i64)")
                start = self.let(
                    f"call i64 @llvm.umin.i64(i64 {start}, i64 {self.parameter(n - width)})"
                )
            yield start, width
        if n < width or n == 1:
            yield 0, n
        elif rest and not overlap:
            yield self.parameter(n - rest), rest
