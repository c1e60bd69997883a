"""Autodiff on NumPy that shows its work."""

from chaingrad.core.modes import no_grad
from chaingrad.core.op import Op
from chaingrad.core.sites import detect_nan
from chaingrad.core.value import Value, named
from chaingrad.functional.derivatives import grad, hessian, jacobian, jvp, value_and_grad, vjp
from chaingrad.functional.trees import flatten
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
from chaingrad.ops.probabilities import log_softmax, logsumexp, softmax
from chaingrad.tracing.program import Program, trace
from chaingrad.verify.check import assert_gradient, check_backward, check_gradient, gradcheck
from chaingrad.verify.differences import numerical_grad
from chaingrad.verify.options import CheckOptions
from chaingrad.verify.report import Finding, Report
