"""Autodiff on NumPy that shows its work."""

import importlib
from typing import TYPE_CHECKING

from chaingrad.core.modes import no_grad
from chaingrad.core.nans import detect_nan
from chaingrad.core.value import Value, named
from chaingrad.functional.derivatives import grad, hessian, jacobian, jvp, value_and_grad, vjp
from chaingrad.nests import flatten
from chaingrad.ops.activations import (
    gelu,
    identity,
    leaky_relu,
    relu,
    sigmoid,
    softplus,
    step,
    stop_gradient,
)
from chaingrad.ops.custom import Op
from chaingrad.ops.probabilities import log_softmax, logsumexp, softmax

if TYPE_CHECKING:
    from chaingrad import nn
    from chaingrad.formulas.derivation import derive
    from chaingrad.formulas.formula import Formula
    from chaingrad.functional.mapping import vmap
    from chaingrad.functional.program import Program, trace
    from chaingrad.show.drawing import Drawing, draw
    from chaingrad.show.explanation import Explanation, explain
    from chaingrad.show.flow import GradientFlow, gradient_flow
    from chaingrad.verify.array_functions import (
        check_backward,
        check_hessian,
        check_jacobian,
        check_layer,
        gradcheck,
    )
    from chaingrad.verify.check import assert_gradient, check_gradient
    from chaingrad.verify.differences import numerical_grad
    from chaingrad.verify.options import CheckOptions
    from chaingrad.verify.report import Finding, Report
else:
    # These load on first use, which keeps `import chaingrad` close to `import numpy`.
    _LATER = {
        "show.drawing": ("Drawing", "draw"),
        "show.explanation": ("Explanation", "explain"),
        "show.flow": ("GradientFlow", "gradient_flow"),
        "formulas.derivation": ("derive",),
        "formulas.formula": ("Formula",),
        "functional.mapping": ("vmap",),
        "functional.program": ("Program", "trace"),
        "verify.array_functions": (
            "check_backward",
            "check_hessian",
            "check_jacobian",
            "check_layer",
            "gradcheck",
        ),
        "verify.check": ("assert_gradient", "check_gradient"),
        "verify.differences": ("numerical_grad",),
        "verify.options": ("CheckOptions",),
        "verify.report": ("Finding", "Report"),
    }

    def __getattr__(name: str) -> object:
        if name == "nn":
            return importlib.import_module("chaingrad.nn")
        for module, names in _LATER.items():
            if name in names:
                return getattr(importlib.import_module(f"chaingrad.{module}"), name)
        raise AttributeError(f"module 'chaingrad' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "CheckOptions", "Drawing", "Explanation", "Finding", "Formula", "GradientFlow", "Op", "Program",
    "Report", "Value", "assert_gradient", "check_backward", "check_gradient", "check_hessian",
    "check_jacobian", "check_layer", "derive", "detect_nan", "draw", "explain", "flatten", "gelu",
    "grad", "gradcheck", "gradient_flow", "hessian", "identity", "jacobian", "jvp", "leaky_relu",
    "log_softmax", "logsumexp", "named", "nn", "no_grad", "numerical_grad", "relu", "sigmoid",
    "softmax", "softplus", "step", "stop_gradient", "trace", "value_and_grad", "vjp", "vmap",
]  # fmt: skip
