"""Plants mistakes in `coursework.py`, each by an edit to one line, and marks the reports.

The causes that count as right for each kind of edit are model-labelled.
"""

import ast
import importlib.util
import re
import traceback
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tests.verify import coursework

SOURCE = Path(coursework.__file__).read_text("utf-8")
TREE, LINES = ast.parse(SOURCE), SOURCE.splitlines()
# What the numbers alone show is true whatever edit led to it.
EVIDENT = {"sign", "factor", "transposed", "swapped", "missing_sum", "shape", "some_elements"}
CAUSES = {
    "sign": {"term_factor"},
    "constant": {"term_factor"},
    "factor dropped": {"missing_factor", "term_factor", "missing_path"},
    "term dropped": {"missing_path", "missing_factor", "term_factor"},
    "overwritten": {"overwritten"},
    "transpose dropped": {"transposed_step"},
    "another value": {"wrong_argument", "missing_factor", "missing_path", "term_factor"},
    "term added": {"extra_term", "term_factor"},
    "another order": {"reordered"},
}


class Mistake(NamedTuple):
    problem: str
    kind: str
    line: int
    text: str


def derivation_lines():
    """Each line of a derivation, with its problem and its hints."""
    starts = {node.lineno: node.name for node in TREE.body if hasattr(node, "name")}
    problems, hints = {problem.__name__ for problem in coursework.PROBLEMS}, None
    for number, line in enumerate(LINES, 1):
        if line.strip().startswith(("# derivation", "# end")):
            hints = line.split()[2:] if "derivation" in line else None
        elif hints is not None:
            yield (
                number,
                next(name for at, name in starts.items() if at > number and name in problems),
                hints,
            )


def edits(node, hints):
    """The kind of mistake, and what takes the node's place."""
    text, op = ast.unparse, type(getattr(node, "op", None))
    if isinstance(node, ast.BinOp):
        left, right = f"({text(node.left)})", f"({text(node.right)})"
        if op in (ast.Add, ast.Sub):
            yield "sign", f"({left} {'-' if op is ast.Add else '+'} {right})"
            yield "term dropped", left
        for kept, dropped in [(left, node.right), (right, node.left)][
            : {ast.Mult: 2, ast.Div: 1}.get(op, 0)
        ]:
            is_count = re.fullmatch(
                r"[\d.]+|[mN]|len\(.*|lam|reg|beta|scale|2(\.0)? [*/] \w+|lam / m", text(dropped)
            )
            yield "constant" if is_count else "factor dropped", kept
    elif op is ast.USub:
        yield "sign", f"({text(node.operand)})"
    elif isinstance(node, ast.AugAssign):
        target, value = text(node.target), text(node.value)
        if op in (ast.Add, ast.Sub):
            yield "sign", f"{target} {'-' if op is ast.Add else '+'}= {value}"
            yield "overwritten", f"{target} = {'-' * (op is ast.Sub)}({value})"
        yield "constant", f"{target} {'/' if op is ast.Div else '+-'[op is ast.Sub]}= 2 * ({value})"
    elif getattr(node, "attr", "") == "T":
        yield "transpose dropped", text(node.value)
    elif isinstance(node, ast.Call) and text(node.func) == "np.add.at":
        yield "overwritten", "{}[{}] += {}".format(*map(text, node.args))
    elif isinstance(node, ast.Call) and text(node.func).endswith(".ravel"):
        yield "another order", f"{text(node.func)}(order='F')"
    elif isinstance(node, ast.List) and len(node.elts) == 4:
        yield "another order", f"[{', '.join(text(node.elts[i]) for i in (1, 0, 2, 3))}]"
    for hint in hints:
        new, _, old = hint.partition("/")
        if isinstance(getattr(node, "ctx", None), ast.Load) and text(node).replace(" ", "") == old:
            yield "another value", new
        if (
            new[0] == "+"
            and isinstance(node, ast.Assign)
            and new[1:] in text(node.targets[0]) + "theta" * (text(node.targets[0]) == "grad")
        ):
            yield "term added", f"{text(node)} + 0.1 * {new[1:]}"


def mistakes():
    indices = {
        x
        for node in ast.walk(TREE)
        if isinstance(node, ast.Subscript)
        for x in ast.walk(node.slice)
    }
    nodes = [x for x in ast.walk(TREE) if isinstance(x, ast.expr | ast.stmt) and x not in indices]
    for number, problem, hints in derivation_lines():
        line = LINES[number - 1]
        for node in [x for x in nodes if x.lineno == x.end_lineno == number]:
            for kind, new in edits(node, hints):
                yield Mistake(
                    problem,
                    kind,
                    number,
                    line[: node.col_offset] + new + line[node.end_col_offset :],
                )


def check(module, problem):
    function, *args = getattr(module, problem)(np.random.default_rng(0))
    return function(*args)


def planted(mistake, folder):
    """The coursework as a module with that mistake in it."""
    path = Path(folder) / f"coursework_{mistake.line}_{len(list(Path(folder).iterdir()))}.py"
    path.write_text(
        "\n".join([*LINES[: mistake.line - 1], mistake.text, *LINES[mistake.line :]]), "utf-8"
    )
    specification = importlib.util.spec_from_file_location(path.stem, path)
    specification.loader.exec_module(module := importlib.util.module_from_spec(specification))
    return module


class Mark(NamedTuple):
    verdicts_are_right: bool
    cause: str  # "right", "wrong" or "unknown"
    line: str  # likewise
    report: object


def mark(mistake, folder):
    """None if the edited code does not run, or is still right."""
    right = check(coursework, mistake.problem)
    try:
        report = check(planted(mistake, folder), mistake.problem)
    except (
        ValueError,
        TypeError,
        IndexError,
        KeyError,
        AttributeError,
        UnboundLocalError,
    ) as error:
        if Path(folder) not in [Path(x).parent for x in _files(error)][-3:]:
            raise
        return None

    def is_changed(name):
        a, b = report[name].claimed, right[name].claimed
        return np.shape(a) != np.shape(b) or not np.allclose(a, b, rtol=1e-9, atol=1e-12)

    wrong = [report[name] for name in report if is_changed(name)]
    if not wrong:
        assert report, report
        return None
    causes = {finding.cause for finding in wrong}
    lines = [[line for _, line in finding.lines] for finding in wrong]
    return Mark(
        all(report[name].verdict == ("fail" if is_changed(name) else "pass") for name in report),
        "wrong"
        if causes - {"unknown", *EVIDENT, *CAUSES[mistake.kind]}
        else "unknown"
        if "unknown" in causes
        else "right",
        "wrong"
        if any(each and mistake.line not in each for each in lines)
        else "right"
        if all(lines)
        else "unknown",
        report,
    )


def _files(error):
    return [frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__)]
