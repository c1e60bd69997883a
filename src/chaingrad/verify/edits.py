"""Small changes to one statement, each of which would undo a common mistake."""

import ast
import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from chaingrad.verify.observing import Observation, Seen, Statement
from chaingrad.verify.rewriting import code

_PRODUCTS = ("dot", "matmul", "outer")
_FLATTENING = ("ravel", "flatten", "reshape")
_FLIPPED: dict[type, type] = {ast.Gt: ast.Lt, ast.GtE: ast.LtE, ast.Eq: ast.NotEq}
_FLIPPED |= {after: before for before, after in _FLIPPED.items()}
_SLOPES = ["1 - {0}", "{0} * (1 - {0})", "1 - {0} ** 2", "{0} > 0"]
_NO_FLOAT = Seen("", ())


class Edit(NamedTuple):
    """`nodes` all become `text`. `cause` is None if the edit shows only where the mistake is."""

    cause: str | None
    nodes: tuple[Any, ...]
    text: str
    summary: str = ""
    remedy: str = ""  # as in "With z in place of h"
    is_scaling: bool = False  # by a constant that is still to be fitted
    keeps_array: bool = False  # from being changed before it is read


def shown(node: ast.AST | str) -> str:
    text = node if isinstance(node, str) else code(node)
    return (
        text if text.replace(".", "").isidentifier() else f"`{text[:57]}{'...' * (len(text) > 57)}`"
    )


def _instead(cause: str | None, old: Any, new: str, summary: str = "", *more: Any) -> Edit:
    said = code(ast.parse(new.replace("_cg_np", "np")))
    summary = summary or f"has {shown(old)} where it needs {shown(said)}"
    return Edit(cause, (old, *more), new, summary, f"With {shown(said)} in place of {shown(old)}")


def _key(node: ast.Subscript) -> str:
    return code(ast.Subscript(ast.Name(""), node.slice))[1:-1]


def _name_of(call: Any) -> str:
    is_call = isinstance(call, ast.Call)
    return str(getattr(call.func, "attr", getattr(call.func, "id", ""))) if is_call else ""


class Edits:
    """Those for one statement, by family."""

    def __init__(self, observation: Observation, statement: Statement) -> None:
        self._observation, self._statement = observation, statement
        self._parents, self._root = observation.parents, statement.expressions[0]
        self._nodes: list[Any] = [x for root in statement.expressions for x in ast.walk(root)]
        self._floats = [x for x in self._nodes if self._seen(x).kind == "f"]

    def _seen(self, node: ast.AST) -> Seen:
        return self._observation.seen.get(node, _NO_FLOAT)

    @cached_property
    def _terms(self) -> list[Any]:
        """What a constant or a factor could be missing from. One factor stands for its product."""
        terms = []
        for node in self._nodes:
            parent, kind = self._parents[node], self._seen(node).kind
            is_number = isinstance(node, ast.Constant) and type(node.value) in (int, float)
            is_sum = isinstance(getattr(parent, "op", None), ast.Add | ast.Sub)
            is_summed = isinstance(parent, ast.AugAssign) or (
                is_sum and self._seen(parent).kind == "f"
            )
            is_factor = isinstance(parent, ast.BinOp | ast.UnaryOp | ast.Attribute | ast.Subscript)
            is_factor = is_factor or _name_of(parent) in _PRODUCTS
            has_own_line = node.lineno != getattr(parent, "lineno", 0) if kind == "f" else False
            if (is_summed and (is_number or kind in ("f", "b", "i"))) or (
                kind == "f" and (not is_factor or has_own_line)
            ):
                terms.append(node)
        return terms

    def scalings(self) -> Iterator[Edit]:
        """A term's constant is found by a fit. Where it is 0, the term should not be there."""
        for node in self._terms:
            yield Edit("term_factor", (node,), f"_cg_value * ({code(node)})", is_scaling=True)

    def accumulations(self) -> Iterator[Edit]:
        node = self._statement.node
        if not isinstance(node, ast.Assign | ast.AugAssign) or not self._statement.values:
            return
        target = self._statement.target
        place, value = code(target), code(node.value)
        if isinstance(node, ast.Assign) and isinstance(
            target, ast.Name | ast.Subscript | ast.Attribute
        ):
            summary = f"overwrites {shown(target)}, where contributions should add up"
            yield Edit(
                "overwritten",
                (node,),
                f"{place} = {place} + ({value})",
                summary,
                "With += in place of =",
            )
            if isinstance(target, ast.Name) and self._statement.count > 1:
                first = f"try: {place} = {place} + ({value})\nexcept NameError: {place} = {value}"
                yield Edit("overwritten", (node,), first, summary, "With += in place of =")
        key = ast.walk(target.slice) if isinstance(target, ast.Subscript) else ()
        if any(self._seen(x).shape or isinstance(x, ast.List) for x in key):
            function = "subtract" if isinstance(getattr(node, "op", None), ast.Sub) else "add"
            summary = f"counts a repeated index in {shown(target)} only once"
            remedy = f"With np.{function}.at({code(target.value)}, ...)"
            text = f"_cg_np.{function}.at({code(target.value)}, _cg_np.s_[{_key(target)}], {value})"
            yield Edit("overwritten", (node,), text, summary, remedy)
        if isinstance(node, ast.AugAssign) and isinstance(node.op, ast.Add):
            summary = f"adds to what {shown(target)} held before"
            yield Edit(
                "extra_term", (node,), f"{place} = {value}", summary, "With = in place of +="
            )

    def copies(self) -> Iterator[Edit]:
        """An array that is changed under one name, and then read under another."""
        node, root = self._statement.node, self._root
        is_alias = (
            isinstance(root, ast.Name | ast.Attribute | ast.Subscript) and root in self._floats
        )
        if isinstance(node, ast.Assign) and is_alias and self._seen(root).shape:
            summary = f"changes {shown(root)}, through {shown(node.targets[0])}, before reading it"
            copied = _instead("wrong_argument", root, f"({code(root)}).copy()", summary)
            yield copied._replace(keeps_array=True)
        statement, target = self._statement, self._statement.target
        if statement.subject and statement.values:
            is_in_place = isinstance(node, ast.AugAssign) or statement.whole is not target
            is_rebound = any(
                self._seen(x).is_argument and code(x) == code(target) for x in self._nodes
            )
            if is_rebound or (is_in_place and statement.sets_argument):
                summary = f"changes {shown(statement.whole)} before reading it"
                yield Edit(
                    "wrong_argument",
                    (node,),
                    "pass",
                    summary,
                    "Without that change",
                    keeps_array=True,
                )

    def transpositions(self) -> Iterator[Edit]:
        for node in self._floats:
            shape, parent = self._seen(node).shape, self._parents[node]
            if len(shape) > 1 and shape[-1] == shape[-2] > 1 and getattr(parent, "attr", "") != "T":
                if getattr(node, "attr", "") == "T":
                    yield _instead(
                        "transposed_step",
                        node,
                        code(node.value),
                        f"transposes {shown(node.value)}, and should not",
                    )
                else:
                    turned = f"({code(node)}).{'T' if len(shape) == 2 else 'mT'}"
                    yield _instead(
                        "transposed_step", node, turned, f"does not transpose {shown(node)}"
                    )
            summary = f"multiplies in the wrong order in {shown(node)}"
            if isinstance(getattr(node, "op", None), ast.MatMult):
                yield _instead(
                    "transposed_step", node, f"({code(node.right)}) @ ({code(node.left)})", summary
                )
            elif _name_of(node) in _PRODUCTS and len(node.args) == 2:
                yield _instead(
                    "transposed_step", node, f"{code(node.func)}({code(node.args[::-1])})", summary
                )
            elif _name_of(node) == "dot" and len(node.args) == 1:
                yield _instead(
                    "transposed_step",
                    node,
                    f"({code(node.args[0])}).dot({code(node.func.value)})",
                    summary,
                )

    def reorderings(self) -> Iterator[Edit]:
        summary = "puts the right numbers in another order"
        for node in self._nodes:
            if _name_of(node) in _FLATTENING and self._seen(node).kind == "f":
                arguments = [x for x in node.args if not isinstance(getattr(x, "value", 0), str)]
                for order in "CF":
                    call = ast.Call(
                        node.func, arguments, [ast.keyword("order", ast.Constant(order))]
                    )
                    yield _instead("reordered", node, code(call), summary)
                inner = (
                    node.func.value
                    if self._seen(getattr(node.func, "value", node)).shape
                    else node.args[0]
                )
                ndim = len(self._seen(inner).shape)
                for axes in itertools.islice(itertools.permutations(range(ndim)), 1, 24):
                    turned = ".T" if ndim == 2 else f".transpose{axes}"
                    yield _instead("reordered", inner, f"({code(inner)}){turned}", summary)
            elif _name_of(node) == "transpose" and 2 < (ndim := len(self._seen(node).shape)) < 5:
                for axes in itertools.islice(itertools.permutations(range(ndim)), 1, None):
                    yield _instead("reordered", node, f"{code(node)}.transpose{axes}", summary)
            elif isinstance(node, ast.List | ast.Tuple) and len(node.elts) < 9:
                for (i, a), (j, b) in itertools.combinations(enumerate(node.elts), 2):
                    if self._seen(a).kind == self._seen(b).kind == "f":
                        items = [*node.elts[:i], b, *node.elts[i + 1 : j], a, *node.elts[j + 1 :]]
                        text = f"[{code(items)}]" if isinstance(node, ast.List) else code(items)
                        remedy = f"With {shown(a)} and {shown(b)} exchanged"
                        yield Edit("reordered", (node,), text, summary, remedy)

    def replacements(self) -> Iterator[Edit]:
        """One value for another, wherever the statement has it and at each place alone."""
        places: dict[str, list[Any]] = {}
        for node in self._nodes:
            is_read = isinstance(node, ast.Name | ast.Attribute | ast.Subscript | ast.Call)
            if is_read and self._seen(node).kind in ("f", "b") and getattr(node, "attr", "") != "T":
                places.setdefault(code(node), []).append(node)
        for nodes in places.values():
            for other in dict.fromkeys(self._others(nodes[0])):
                for chosen in [nodes] + [[node] for node in nodes if len(nodes) > 1]:
                    function = _name_of(self._parents[chosen[0]])
                    is_argument = function and len(self._parents[chosen[0]].args) == 1  # type: ignore[attr-defined]
                    is_argument = is_argument and function not in (
                        *_PRODUCTS,
                        "sum",
                        "mean",
                        "append",
                    )
                    old, new = shown(chosen[0]), shown(other.replace("_cg_np", "np"))
                    summary = (
                        f"takes {function} at {old}, not at {new}"
                        if is_argument
                        else f"uses {old} where it needs {new}"
                    )
                    yield _instead("wrong_argument", chosen[0], other, summary, *chosen[1:])

    def _others(self, node: Any) -> Iterator[str]:
        seen, scope, text = self._seen(node), self._statement.scope, code(node)
        if isinstance(node, ast.Call):
            yield from [
                code(x) for x in node.args if self._seen(x)[:2] == seen[:2] and not node.args[1:]
            ]
            return
        yield from [name for name, its in scope.items() if its.is_like(seen) and name != text]
        if isinstance(node, ast.Subscript):
            whole = self._seen(node.value)
            for name, its in scope.items():
                if name != code(node.value) and (
                    its.kind == whole.kind == "[" or its[:2] == whole[:2]
                ):
                    yield f"{name}[{_key(node)}]"
        if seen.kind == "f" and seen.shape:
            yield from [f"{function}({text})" for function in self._observation.activations]

    def unused(self) -> Iterator[Edit]:
        """What was computed, and then never read."""
        for name in self._observation.unused(self._statement):
            yield from self._with(self._terms[:1], name, ["{0}"], f"never uses {name}")

    def missing(self) -> Iterator[Edit]:
        """Any variable, or a slope that is made of it, as a further factor or term."""
        reads = [
            x for x in self._observation.parts_read(self._statement) if self._seen(x).kind == "f"
        ]
        names = [
            name
            for name, seen in self._statement.scope.items()
            if seen.kind in ("f", "b") or (seen.kind == "i" and seen.shape)
        ]
        for name in dict.fromkeys([*names, *map(code, reads)]):
            is_array = self._statement.scope.get(name, Seen("f", (0,))).shape
            slopes = [f"{function}({{0}})" for function in self._observation.activations]
            yield from self._with(self._terms, name, ["{0}", *[*_SLOPES, *slopes] * bool(is_array)])

    def _with(
        self, terms: Sequence[Any], name: str, factors: Sequence[str], summary: str = ""
    ) -> Iterator[Edit]:
        shape = self._statement.scope.get(name, _NO_FLOAT).shape
        for term in terms:
            its, text = self._seen(term).shape, f"({code(term)})"
            if any(m != n and 1 not in (m, n) for m, n in zip(shape[::-1], its[::-1])):
                continue
            for factor in [template.format(name) for template in factors]:
                said = summary or f"lacks the factor {shown(factor.replace('_cg_np', 'np'))}"
                if isinstance(term, ast.Constant):  # that is another formula altogether
                    yield _instead(None, term, f"{text} * ({factor})".removeprefix("(1) * "))
                else:
                    yield _instead("missing_factor", term, f"{text} * ({factor})", said)
            yield _instead(
                "missing_factor",
                term,
                f"{text} / {name}",
                summary or f"does not divide by {shown(name)}",
            )
        factors_too = [
            x for x in self._floats if isinstance(x, ast.Name | ast.Subscript) and not summary
        ]
        for term in dict.fromkeys([*terms, *factors_too]):
            for sign in "+-" if not shape or self._seen(term).shape in ((), shape) else "":
                said = summary or f"lacks the term {shown(name)}"
                yield _instead("missing_path", term, f"{code(term)} {sign} {name}", said)

    def indices(self) -> Iterator[Edit]:
        """Off by one, or along the wrong axis."""
        for node in self._nodes:
            parent = self._parents[node]
            is_whole = type(getattr(node, "value", 0.0)) is int or self._seen(node)[:2] == ("i", ())
            if isinstance(parent, ast.keyword) and parent.arg == "axis" and is_whole:
                for axis in ("0", "1", "-1"):
                    yield _instead(None, node, axis, f"works along axis {code(node)}, not {axis}")
            elif is_whole and (
                _name_of(parent) == "range"
                or isinstance(parent, ast.Subscript | ast.Slice | ast.Tuple)
            ):
                for shift in ("+ 1", "- 1"):
                    cause = None if self._statement.is_header else "wrong_argument"
                    yield _instead(
                        cause, node, f"{code(node)} {shift}", f"is off by one at {shown(parent)}"
                    )
            elif _name_of(node) == "reversed":
                yield _instead(None, node, code(node.args))
            elif _name_of(node) == "range" and _name_of(parent) != "reversed":
                yield _instead(None, node, f"reversed({code(node)})")

    def operators(self) -> Iterator[Edit]:
        for node in self._nodes:
            if isinstance(node, ast.Compare) and type(node.ops[0]) in _FLIPPED:
                flipped = ast.Compare(node.left, [_FLIPPED[type(node.ops[0])]()], node.comparators)
                yield _instead(None, node, code(flipped))
            if self._seen(node).kind != "f":
                continue
            if isinstance(node, ast.BinOp) and not isinstance(node.op, ast.Add | ast.Sub):
                left, right = f"({code(node.left)})", f"({code(node.right)})"
                if isinstance(node.op, ast.Pow):
                    texts = [f"{left} ** ({right} {shift})" for shift in ("+ 1", "- 1")]
                else:
                    texts = [f"{left} {sign} {right}" for sign in "*/@"]
                    kept = [
                        x
                        for x in (node.left, node.right)
                        if self._seen(x).shape == self._seen(node).shape
                    ]
                    for x in kept:
                        extra = node.right if x is node.left else node.left
                        yield _instead(
                            None, node, code(x), f"has a factor too many, {shown(extra)}"
                        )
                yield from [_instead(None, node, text) for text in texts]
            elif isinstance(node, ast.Name | ast.Call | ast.Subscript):
                other = {"sin": "cos", "cos": "sin"}.get(_name_of(node))
                if other and isinstance(node, ast.Call):
                    for sign in ("", "-"):
                        yield _instead(None, node, f"{sign}_cg_np.{other}({code(node.args)})")
                yield _instead(None, node, f"{code(node)} ** 2")


Family = Callable[[Edits], Iterator[Edit]]
