"""A program's nests: checking that arguments are as recorded, and building the result."""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from chaingrad.core.arrays import as_operand
from chaingrad.core.node import Node
from chaingrad.core.ownership import data_of
from chaingrad.nests import LEAF, Nest, Tree, is_module

Reader = Callable[[Any], Sequence[Any]]


def is_live(leaf: Any) -> bool:
    """Numbers are inputs of a program. Flags, text and functions are part of it."""
    return type(leaf) in (float, int) or isinstance(leaf, Node) or hasattr(leaf, "__array__")


def as_input(leaf: Any) -> Any:
    if type(leaf) in (float, int):
        return leaf  # stays weak, so that float32 stays float32
    return np.array(as_operand(data_of(leaf), "A program's argument"))[()]


def conformed(leaf: Any, example: Any, name: str) -> Any:
    """`leaf` as the same kind of input as `example`, or an error that says how it differs."""
    if not is_live(example):
        if leaf is not example and not (type(leaf) is type(example) and leaf == example):
            raise ValueError(
                f"{name} was {example!r} when this program was recorded, not {leaf!r}."
            )
        return leaf
    given, wanted = np.asarray(as_operand(leaf, name)), np.asarray(example)
    untyped = isinstance(leaf, int | float | list | tuple)
    if given.shape != wanted.shape or not (
        np.can_cast(given.dtype, wanted.dtype, "same_kind")
        if untyped
        else given.dtype == wanted.dtype
    ):
        raise ValueError(
            f"This program was recorded with {name} of shape {wanted.shape} and dtype "
            f"{wanted.dtype}, but got shape {given.shape} and dtype {given.dtype}. Trace it again."
        )
    return (
        type(example)(given)
        if type(example) in (float, int)
        else given.astype(wanted.dtype, copy=False)[()]
    )


def reader(tree: Tree) -> Reader:
    """The function that lists the leaves of a nest like `tree`, and refuses any other nest."""
    if tree.kind in ("leaf", "numbers"):
        return lambda nest: (nest,)
    parts = _parts_reader(tree)
    if all(child is LEAF for child in tree.children):
        return parts
    readers = [None if child is LEAF else reader(child) for child in tree.children]

    def read(nest: Nest) -> list[Any]:
        leaves: list[Any] = []
        for read_child, part in zip(readers, parts(nest)):
            leaves += (part,) if read_child is None else read_child(part)
        return leaves

    return read


def reader_without(held: dict[int, Any], parameters: Sequence[str], tree: Tree) -> Reader:
    """`reader` for a call whose `held` arguments are None in `tree`, and must be the same."""
    read = reader(tree)

    def read_the_rest(args: Sequence[Any]) -> Sequence[Any]:
        rest = list(args)
        for i, recorded in held.items() if len(args) == len(parameters) else ():
            if not _is_same(args[i], recorded):
                raise ValueError(
                    f"This program trains the {parameters[i]} that it was recorded with, and "
                    "cannot take another. Trace it again."
                )
            rest[i] = None
        return read(rest)

    return read_the_rest


def _is_same(a: Any, b: Any) -> bool:
    """A list, as from `model.parameters()`, may have been made anew."""
    if a is b or type(a) is not type(b):
        return a is b
    if type(a) is dict:
        return list(a) == list(b) and all(map(_is_same, a.values(), b.values()))
    return type(a) in (list, tuple) and len(a) == len(b) and all(map(_is_same, a, b))


def _parts_reader(tree: Tree) -> Reader:
    count = len(tree.children)
    configuration = tree.template.configuration() if tree.kind == "module" else None
    by_key = (
        operator.itemgetter(*tree.keys)
        if len(tree.keys) > 1
        else lambda d: [d[k] for k in tree.keys]
    )
    keys = set(tree.keys)

    def refuse(expected: str) -> Any:
        raise ValueError(f"This program was recorded with {expected} here. Trace it again.")

    readers: dict[str, Reader] = {
        "none": lambda nest: () if nest is None else refuse("None"),
        "sequence": lambda nest: (
            nest
            if isinstance(nest, tuple | list) and len(nest) == count
            else refuse(f"{count} items")
        ),
        "dict": lambda nest: (
            by_key(nest)
            if isinstance(nest, dict) and nest.keys() == keys
            else refuse(f"a dict with the keys {list(tree.keys)}")
        ),
        "module": lambda nest: (
            nest.parameters()
            if is_module(nest) and nest.configuration() == configuration
            else refuse("a Module with other layers, settings, buffers or mode")
        ),
    }
    return readers[tree.kind]


def builder(tree: Tree) -> Callable[[Sequence[Any]], Any]:
    """`tree.build`, as one expression where it can be: recursion would double a short call."""
    count, keys = itertools.count(), list[Any]()

    def spelled(tree: Tree, depth: int = 0) -> str:
        if tree is LEAF or tree.kind == "none":
            return f"leaves[{next(count)}]" if tree is LEAF else "None"
        if depth > 9 or tree.kind == "numbers" or type(tree.template) not in (tuple, list, dict):
            keys.append(tree)
            places = [next(count) for _ in tree.paths()]
            return f"keys[{len(keys) - 1}].build([leaves[i] for i in {places}], lists=True)"
        items = [spelled(child, depth + 1) for child in tree.children]
        if tree.kind == "dict":
            keys.extend(tree.keys)
            items = [f"keys[{i}]: {x}" for i, x in enumerate(items, len(keys) - len(items))]
        opening, closing = list(repr(type(tree.template)()))
        return opening + "".join([f"{item}, " for item in items]) + closing

    return eval(f"lambda leaves: {spelled(tree)}", {"keys": keys})  # type: ignore[no-any-return]
