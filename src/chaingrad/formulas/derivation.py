"""`derive`: run `f` on symbols, simplify it, and run the rules of what is left."""

from collections.abc import Callable
from typing import Any

import numpy as np

from chaingrad.core.following import CannotFollow
from chaingrad.core.modes import DEFAULT, in_mode
from chaingrad.formulas import notation
from chaingrad.formulas.backward import gradients, layers, without_vector
from chaingrad.formulas.code import Code
from chaingrad.formulas.confirming import agrees_with_engine
from chaingrad.formulas.forms import PHRASE, Form, form, inside, leaf, written
from chaingrad.formulas.formula import Formula, libraries
from chaingrad.formulas.library import OnSymbols, library
from chaingrad.formulas.lines import told_apart
from chaingrad.formulas.naming import call_apart
from chaingrad.formulas.products import sealed
from chaingrad.formulas.sheet import MOST_STEPS, SHEET, NoFormula, new_sheet
from chaingrad.formulas.signature import Signature
from chaingrad.formulas.symbols import (
    Dependence,
    Result,
    Size,
    Symbol,
    example_of,
    sizes_of,
    symbol,
    variable,
)
from chaingrad.formulas.terms import Sum, next_atom
from chaingrad.formulas.writing import Writer
from chaingrad.functional.linearization import Argnums
from chaingrad.lifting.running import run_on_values
from chaingrad.tracing.tape import Tape


def derive(f: Callable[..., Any], *args: Any, argnums: Argnums = 0, order: int = 1) -> Formula:
    """The gradient of a scalar `f` as a formula, or with `order=2` its Hessian.

    `args` give the symbols and their ranks; sizes stay symbolic. The formula is checked against
    the engine. If there is none worth writing, a ValueError says why.

    Examples:
        >>> def loss(U, V, A):
        ...     return np.sum((A - U @ V.T) ** 2) + 0.1 * np.sum(U**2)
        >>> cg.derive(loss, np.ones((4, 2)), np.ones((3, 2)), np.ones((4, 3)))
        ∂loss/∂U = −2 (A − U Vᵀ) V + 0.2 U
    """
    if not callable(f):
        raise TypeError(
            f"derive needs a function, but got {type(f).__name__}. For a Value, use explain."
        )
    if order not in (1, 2):
        raise ValueError(f"order is 1 for a gradient or 2 for a Hessian, but got {order!r}.")
    return formula_of(f, Signature(f, args, argnums), getattr(f, "__name__", ""), order)


def formula_of(
    f: Callable[..., Any], signature: Signature, name: str, order: int, most_steps: int = MOST_STEPS
) -> Formula:
    shapes = [np.shape(signature.examples[k]) for k in signature.wanted]
    if order == 2 and (len(shapes) != 1 or len(shapes[0]) > 1):
        raise ValueError(f"A Hessian's formula is by one vector or scalar, not by shapes {shapes}.")
    title = leaf(name if name.isidentifier() else "f")
    try:
        for run in (_on_symbols, _through_a_tape):
            with new_sheet(most_steps), in_mode(DEFAULT), np.errstate(all="ignore"):
                result = run(f, signature)
                formula = (
                    None if result is None else _Derivation(signature, title).of(result, order)
                )
                shrunk = _shrunk_shapes(signature)
            if formula and agrees_with_engine(formula, f, signature, order, shrunk):
                signature.forget_examples()
                return formula
        raise NoFormula(
            "it disagrees with its own gradient. Does it draw random numbers, keep state, "
            "or magnify rounding errors?"
        )
    except NoFormula as reason:
        raise NoFormula(f"{title} has no formula: {reason}") from None


def _inputs(signature: Signature, has_sizes: bool = True) -> list[Symbol]:
    symbols = []
    for k, (name, example) in enumerate(zip(signature.names, signature.examples)):
        shape = sizes_of(name, example, Dependence.SIZES)
        shape = shape if has_sizes else tuple(map(int, shape))
        is_wanted = k in signature.wanted
        if is_wanted and np.result_type(example).kind != "f":
            example = np.asarray(example, float)
        dependence = Dependence.NUMBERS
        symbols.append(variable(name, example, shape, dependence, is_wanted))
    return symbols


def _on_symbols(f: Callable[..., Any], signature: Signature) -> Symbol | None:
    """None if `f` does something that symbols cannot follow, or has a mistake of its own."""
    sheet, twin = SHEET.get(), OnSymbols(f)
    sheet.reads_names = True
    try:
        return symbol(call_apart(twin(f), *twin(signature.arguments(_inputs(signature)))))
    except NoFormula:
        raise
    except Exception:
        return None
    finally:
        sheet.reads_names = False


def _through_a_tape(f: Callable[..., Any], signature: Signature) -> Symbol:
    """A tape follows any code, but only at the example's sizes."""
    inputs = _inputs(signature, has_sizes=False)
    given = [int(x) if isinstance(x, Size) else x for x in inputs]
    live = [k for k, x in enumerate(given) if isinstance(x, Symbol)]

    def on_values(*values: Any) -> list[Any]:
        leaves = dict(enumerate(given)) | dict(zip(live, values))
        return [run_on_values(f, signature.arguments(list(leaves.values())), {}, values)]

    try:
        tape = Tape(on_values, [np.array(inputs[k].step.example)[()] for k in live])
    except CannotFollow as error:
        raise NoFormula(
            str(error).replace("be traced: the program", "be written: the formula")
        ) from None
    if len(tape.sources) > len(tape.live):
        raise NoFormula("it draws random numbers. Call eval() on a model with dropout.")
    fixed = [symbol(node) for node in tape.live.values()]
    return symbol(tape.replayed([*[inputs[k] for k in live], *fixed])[0])


def _shrunk_shapes(signature: Signature) -> list[tuple[int, ...]]:
    """The inputs' shapes with long axes cut short, and equal where the function needs that."""
    sheet, short = SHEET.get(), dict[Sum, int]()

    def length(n: Any) -> int:
        if not isinstance(n, Size) or example_of(n) <= 32:
            return example_of(n)
        return short.setdefault(sheet.tied(n.expression), 12 + len(short) % 20)

    return [
        tuple(map(length, sheet.variables[name].shape))
        for name in signature.names
        if name in sheet.variables
    ]


class _Derivation:
    def __init__(self, signature: Signature, title: Form) -> None:
        self._signature, self._title, self._sheet = signature, title, SHEET.get()
        self._since = float("inf")
        self._deltas: list[tuple[Sum, Sum]] = []  # steps, and their gradients

    def of(self, result: Symbol, order: int) -> Formula:
        if any(example_of(n) != 1 for n in result.shape):
            raise ValueError(
                f"derive needs f to return one scalar, but it returned shape "
                f"{tuple(map(example_of, result.shape))}. Sum the result."
            )
        result, sources = self._again(result.reshape(()), is_last=order == 1)
        cuts = layers(result) if order == 1 else set()

        def at_step(step: Symbol, g: Sum) -> Sum:
            if step.step not in cuts or g.lone or g.number is not None:
                return g
            self._deltas.append((step.expression, g))
            return sealed(g)

        found = gradients(result, symbol(1.0), sources, at_step)
        by = [self._signature.names[k] for k in self._signature.wanted]
        lefts = [notation.derivative(self._title, name) for name in by]
        if order == 2:
            latex = r"\frac{{\partial^2 {0}}}{{\partial {{{1}}}^2}}"
            lefts = [form("∂²{0}/∂{1}²", latex, "", self._title, *by, binding=PHRASE)]
            found = [self._hessian(found[0])]
        return self._formula(dict(zip(lefts, found)))

    def _hessian(self, gradient: Symbol) -> Symbol:
        gradient, (source,) = self._again(gradient, is_last=True)
        v = variable(leaf("v"), np.zeros_like(source.example), source.shape, Dependence.NUMBERS)
        (product,) = gradients(gradient, v, [source])
        matrix = without_vector(product.expression, next(v.expression.factors()).atom, 1)
        return Symbol(Result(matrix, source.shape * 2, source.dtype), source.dependence)

    def _wishes(self, writer: Writer) -> dict[Form, Form]:
        wishes: dict[Form, Form] = {}
        for expression, (_, name) in sorted(self._sheet.names.items(), key=lambda item: item[1][0]):
            part = writer.part(expression)
            part = part.parts[0] if part.text == "{0}" and not part.parts[0].parts else part
            if part.parts or part.kind == "constant":
                wishes.setdefault(part, name)
                writer.whole.add(part)
        return wishes

    def _again(self, x: Symbol, is_last: bool) -> tuple[Symbol, list[Symbol]]:
        """`x` computed afresh from its simplified form, and the inputs that it is computed from.

        Then a sigmoid that was written out is one step, with its own rule.
        """
        sheet, writer = self._sheet, Writer(self._since)
        wishes = self._wishes(writer)
        code = Code(self._signature.names, [writer.array(x)], wishes, {})
        ranks = {name: rank for rank, name in sheet.names.values()}
        sheet.keeps_stops, sheet.steps_left = not is_last, 2 * sheet.most_steps
        leaves = [*self._signature.names, *code.fixed.values()]
        inputs = [
            each.value if callable(each.value) else self._with_tied_sizes(each) for each in leaves
        ]
        function = code.compiled({name: library(module) for name, module in libraries().items()})
        (result,), variables = function(*inputs)
        for part, name in wishes.items():
            made = variables.get(code.variables[part].source) if part in code.variables else None
            if isinstance(made, Symbol):
                sheet.name(made.expression, name, ranks[name])
        self._since = next_atom()
        return symbol(result), [inputs[k] for k in self._signature.wanted]

    def _with_tied_sizes(self, name: Form) -> Symbol:
        sheet = self._sheet
        old = sheet.variables[name]
        shape = [
            sheet.sizes[sheet.tied(n.expression)] if isinstance(n, Size) else n for n in old.shape
        ]
        return variable(
            name, old.step.example, tuple(shape), old.dependence, old.step.requires_grad
        )

    def _formula(self, results: dict[Form, Symbol]) -> Formula:
        writer = Writer(self._since, with_primes=bool(self._deltas))
        wishes = self._wishes(writer)
        if self._deltas:  # so that a δ has the number of its layer
            wishes = told_apart(wishes, self._signature.names)
        for count, (step, g) in enumerate(self._deltas[::-1], 1):
            of = wishes.get(writer.part(step))
            name = (
                leaf(f"δ{of}", rf"\delta_{{{written(of, 'latex')}}}", kind="delta")
                if of
                else leaf(f"δ{count}", kind="delta")
            )
            wishes[part := writer.part(sealed(g))] = name
            writer.whole.add(part)
        forms = {left: writer.array(x) for left, x in results.items()}
        for each in inside(forms.values(), "source"):
            if each.kind == "obscure":
                raise NoFormula(f"its derivative passes through {each}, which has no notation.")
        conditions: dict[Form, bool] = {}
        for condition, is_stated in list(self._sheet.conditions.items()):
            for test in _tests(condition):
                conditions[test] = is_stated or conditions.get(test, False)
        return Formula(self._signature, forms, wishes, conditions, bool(self._deltas))


def _tests(condition: Sum) -> list[Form]:
    """As relations. One that ties sizes is said of the sizes as they were before that."""
    sheet, tests = SHEET.get(), []
    ties, sheet.ties = sheet.ties, {}
    for factor in condition.factors():
        test = Writer().part(Sum([((factor,), 1)]))
        while test.kind in ("restyled", "indicator"):
            test = test.parts[0]
        tests.append(test)
    sheet.ties = ties
    return tests
