"""Problems with known closed forms. Each closed form is written as a textbook would write it."""

import functools
import math
from typing import NamedTuple

import numpy as np
from scipy import linalg, special, stats

import chaingrad as cg
from chaingrad import nn


class Problem(NamedTuple):
    f: object
    closed_form: str  # NumPy statements; the last is the derivative
    arguments: str  # a name and a kind for each; letters are sizes
    order: int = 1


def arguments(problem, sizes, rng):
    def make(kind):
        letters, _, flavour = kind.partition(":")
        shape = tuple(1 if letter == "1" else sizes[letter] for letter in letters)
        x = rng.normal(size=shape)
        if flavour == "spd":
            return x @ x.T + np.eye(len(x))
        if flavour == "onehot":
            return np.eye(shape[1])[rng.integers(shape[1], size=shape[0])]
        return {
            "": lambda: x,
            "positive": lambda: rng.uniform(0.2, 0.9, shape),
            "binary": lambda: 1.0 * (x > 0),
            "sign": lambda: np.sign(x),
            "mask": lambda: x > 0,
            "label": lambda: rng.integers(sizes["k"], size=shape),
            "regular": lambda: x + 4 * np.eye(len(x)),
        }[flavour]()[()]

    pairs = [item.split("=") for item in problem.arguments.split()]
    return {name: make(kind) for name, kind in pairs}


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def softmax(z):
    e = np.exp(z - z.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def logistic(w, X, y):
    p = sigmoid(X @ w)
    return -np.sum(y * np.log(p) + (1 - y) * np.log(1 - p))


def course_logistic(theta, X, y, lam):
    m = len(y)
    h = sigmoid(X.dot(theta))
    return (1 / m) * (-y.T @ np.log(h) - (1 - y).T @ np.log(1 - h)) + lam / (2 * m) * np.sum(
        theta**2
    )


def columns_logistic(w, b, X, Y):
    m = X.shape[1]
    A = sigmoid(np.dot(w.T, X) + b)
    assert A.shape == (1, m)
    return np.squeeze(-1.0 / m * np.sum(Y * np.log(A) + (1 - Y) * np.log(1 - A)))


def softmax_with_labels(W, X, y):
    N = X.shape[0]
    scores = X.dot(W)
    scores -= np.max(scores, axis=1, keepdims=True)
    probs = np.exp(scores) / np.sum(np.exp(scores), axis=1, keepdims=True)
    return np.sum(-np.log(probs[range(N), y])) / N + 0.5 * np.sum(W * W)


def gaussian_process(K, y):
    return -0.5 * y @ np.linalg.solve(K, y) - 0.5 * np.log(np.linalg.det(K))


def by_cholesky(K, y):
    L = np.linalg.cholesky(K)
    alpha = linalg.cho_solve((L, True), y)
    return -0.5 * y @ alpha - np.sum(np.log(np.diag(L)))


def two_layers(W1, b1, W2, b2, X, y):
    a1 = X @ W1 + b1
    u = sigmoid(a1)
    a2 = u @ W2 + b2
    v = sigmoid(a2)
    return np.sum((v - y) ** 2)


def relu_network(W1, W2, X, y):
    h = np.maximum(0, X @ W1)
    return 0.5 * np.mean((h @ W2 - y) ** 2)


def normal(mu, sigma, x):
    n = len(x)
    return -n / 2 * math.log(2 * math.pi * sigma**2) - np.sum((x - mu) ** 2) / (2 * sigma**2)


def ridge(w, X, y, lam):
    r = X @ w - y
    return r @ r + lam * w @ w


def logsumexp(x):
    top = np.max(x)
    return top + np.log(np.sum(np.exp(x - top)))


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def factorisation(U, V, A):
    return np.sum((A - U @ V.T) ** 2) + 0.1 * np.sum(U**2)


def attention(Q, K, V, G):
    P = softmax(Q @ K.T / np.sqrt(Q.shape[1]))
    return np.sum(G * (P @ V))


LINEAR, BINARY = "w=d X=nd y=n", "w=d X=nd y=n:binary"
P = Problem
# fmt: off
PROBLEMS = {
    "least squares": P(lambda w, X, y: np.mean((X @ w - y) ** 2), "2 / len(y) * X.T @ (X @ w - y)", LINEAR),
    "least squares, Hessian": P(lambda w, X, y: np.mean((X @ w - y) ** 2), "2 / len(y) * X.T @ X", LINEAR, 2),
    "least squares by a norm": P(lambda w, X, y: 0.5 * np.linalg.norm(X @ w - y) ** 2, "X.T @ (X @ w - y)", LINEAR),
    "least squares in columns": P(lambda w, X, y: (X @ w - y).T @ (X @ w - y) / (2 * len(y)), "X.T @ (X @ w - y) / len(y)", "w=d1 X=nd y=n1"),
    "weighted least squares": P(lambda w, X, y, c: np.sum(c * (y - X @ w) ** 2), "-2 * X.T @ (c * (y - X @ w))", LINEAR + " c=n"),
    "ridge": P(ridge, "2 * (X.T @ (X @ w - y) + lam * w)", LINEAR + " lam="),
    "ridge, Hessian": P(ridge, "2 * (X.T @ X + lam * np.eye(len(w)))", LINEAR + " lam=", 2),
    "lasso": P(lambda w, X, y: 0.5 * np.sum((X @ w - y) ** 2) + 0.3 * np.abs(w).sum(), "X.T @ (X @ w - y) + 0.3 * np.sign(w)", LINEAR),
    "mse": P(lambda w, X, y: nn.mse(X @ w, y), "2 / len(y) * X.T @ (X @ w - y)", LINEAR),
    "logistic": P(logistic, "X.T @ (cg.sigmoid(X @ w) - y)", BINARY),
    "logistic, Hessian": P(logistic, "p = cg.sigmoid(X @ w); (X.T * (p * (1 - p))) @ X", BINARY, 2),
    "logistic on logits": P(lambda w, X, y: np.mean(np.log1p(np.exp(X @ w)) - y * (X @ w)), "X.T @ (cg.sigmoid(X @ w) - y) / len(y)", BINARY),
    "logistic with signs": P(lambda w, X, y: np.sum(np.logaddexp(0, -y * (X @ w))), "-X.T @ (y * cg.sigmoid(-y * (X @ w)))", "w=d X=nd y=n:sign"),
    "logistic, from a course": P(course_logistic, "(X.T @ (cg.sigmoid(X @ theta) - y) + lam * theta) / len(y)", "theta=d X=nd y=n:binary lam="),
    "logistic, in columns": P(columns_logistic, "X @ (cg.sigmoid(w.T @ X + b) - Y).T / X.shape[1]", "w=d1 b= X=dn Y=1n:binary"),
    "sigmoid_cross_entropy": P(lambda w, X, y: nn.sigmoid_cross_entropy(X @ w, y), "X.T @ (cg.sigmoid(X @ w) - y) / len(y)", BINARY),
    "softmax with labels": P(softmax_with_labels, "X.T @ (cg.softmax(X @ W) - np.eye(W.shape[1])[y]) / len(y) + W", "W=dk X=nd y=n:label"),
    "softmax_cross_entropy": P(lambda W, X, y: nn.softmax_cross_entropy(X @ W, y), "X.T @ (cg.softmax(X @ W) - np.eye(W.shape[1])[y]) / len(y)", "W=dk X=nd y=n:label"),
    "softmax with rows": P(lambda W, X, Y: -np.sum(Y * np.log(softmax(X @ W))), "X.T @ (cg.softmax(X @ W) * Y.sum(1, keepdims=True) - Y)", "W=dk X=nd Y=nk:positive"),
    "log-sum-exp": P(logsumexp, "cg.softmax(x)", "x=n"),
    "log-sum-exp, Hessian": P(logsumexp, "p = cg.softmax(x); np.diag(p) - np.outer(p, p)", "x=n", 2),
    "log-sum-exp of an affine map": P(lambda x, A, b: special.logsumexp(A @ x + b), "p = cg.softmax(A @ x + b); A.T @ (np.diag(p) - np.outer(p, p)) @ A", "x=d A=nd b=n", 2),
    "Poisson": P(lambda w, X, y: np.sum(np.exp(X @ w) - y * (X @ w)), "X.T @ (np.exp(X @ w) - y)", LINEAR),
    "hinge": P(lambda w, X, y: np.maximum(0, 1 - y * (X @ w)).sum(), "-X.T @ (y * (1 - y * (X @ w) > 0))", "w=d X=nd y=n:sign"),
    "squared hinge": P(lambda w, X, y: np.sum(np.maximum(0, 1 - y * (X @ w)) ** 2), "-2 * X.T @ (y * np.maximum(0, 1 - y * (X @ w)))", "w=d X=nd y=n:sign"),
    "quadratic form": P(lambda x, A, b: x @ A @ x + b @ x, "(A + A.T) @ x + b", "x=n A=nn b=n"),
    "quadratic form, Hessian": P(lambda x, A: 0.5 * x @ A @ x, "(A + A.T) / 2", "x=n A=nn", 2),
    "Rayleigh quotient": P(lambda x, A: x @ A @ x / (x @ x), "s = x @ x; ((A + A.T) @ x - 2 * (x @ A @ x) / s * x) / s", "x=n A=nn"),
    "bilinear form": P(lambda X, a, b: a @ X @ b, "np.outer(a, b)", "X=nd a=n b=d"),
    "trace": P(lambda X, A, B: np.trace(A @ X @ B), "A.T @ B.T", "X=dk A=nd B=kn"),
    "trace of a quadratic": P(lambda X, A: np.trace(X.T @ A @ X), "(A + A.T) @ X", "X=nd A=nn"),
    "trace of an inverse": P(lambda X, A: np.trace(np.linalg.inv(X) @ A), "Z = np.linalg.inv(X); -(Z @ A @ Z).T", "X=nn:regular A=nn"),
    "determinant": P(lambda X: np.linalg.det(X), "np.linalg.det(X) * np.linalg.inv(X).T", "X=nn:regular"),
    "log det": P(lambda X: np.linalg.slogdet(X)[1], "np.linalg.inv(X).T", "X=nn:regular"),
    "log det of a Gram matrix": P(lambda X: np.linalg.slogdet(X.T @ X)[1], "2 * X @ np.linalg.inv(X.T @ X)", "X=nd"),
    "Gaussian process": P(gaussian_process, "Z = np.linalg.inv(K).T; 0.5 * (Z @ np.outer(y, y) @ Z - Z)", "K=nn:spd y=n"),
    "Gaussian process, by Cholesky": P(by_cholesky, "Z = np.linalg.inv(K); 0.5 * (Z @ np.outer(y, y) @ Z - Z)", "K=nn:spd y=n"),
    "SciPy's multivariate normal": P(lambda m, X, S: stats.multivariate_normal.logpdf(X, m, S).sum(), "np.linalg.inv(S) @ (X - m).sum(0)", "m=d X=nd S=dd:spd"),
    "SciPy's normal": P(lambda w, X, y, s: stats.norm.logpdf(y, X @ w, s).sum(), "X.T @ (y - X @ w) / s**2", LINEAR + " s=:positive"),
    "Mahalanobis": P(lambda m, x, S: (x - m) @ np.linalg.inv(S) @ (x - m), "Z = np.linalg.inv(S); -(Z + Z.T) @ (x - m)", "m=n x=n S=nn:spd"),
    "normal mean": P(normal, "np.sum(x - mu) / sigma**2", "mu= sigma=:positive x=n"),
    "normal spread": P(lambda sigma, mu, x: normal(mu, sigma, x), "-len(x) / sigma + np.sum((x - mu) ** 2) / sigma**3", "sigma=:positive mu= x=n"),
    "factorisation": P(factorisation, "-2 * (A - U @ V.T) @ V + 0.2 * U", "U=nk V=dk A=nd"),
    "factorisation, by V": P(lambda V, U, A: factorisation(U, V, A), "-2 * (A - U @ V.T).T @ U", "V=dk U=nk A=nd"),
    "completion": P(lambda U, V, A, M: np.sum((M * (A - U @ V.T)) ** 2), "-2 * (M * (A - U @ V.T)) @ V", "U=nk V=dk A=nd M=nd:mask"),
    "orthogonality": P(lambda W: np.sum((W.T @ W - np.eye(W.shape[1])) ** 2), "4 * W @ (W.T @ W - np.eye(W.shape[1]))", "W=nd"),
    "autoencoder": P(lambda W, X: np.sum((X - X @ W @ W.T) ** 2), "R = X - X @ W @ W.T; -2 * (X.T @ R + R.T @ X) @ W", "W=dk X=nd"),
    "norm": P(lambda x: np.linalg.norm(x), "x / np.linalg.norm(x)", "x=n"),
    "norm, Hessian": P(lambda x: np.sqrt(np.sum(x * x)), "r = np.linalg.norm(x); np.eye(len(x)) / r - np.outer(x, x) / r**3", "x=n", 2),
    "cosine similarity": P(lambda a, b: a @ b / (np.linalg.norm(a) * np.linalg.norm(b)), "r = np.linalg.norm(a); (b - (a @ b) / r**2 * a) / (r * np.linalg.norm(b))", "a=n b=n"),
    "entropy": P(lambda p: -np.sum(p * np.log(p)), "-np.log(p) - 1", "p=n:positive"),
    "Kullback-Leibler": P(lambda q, p: np.sum(p * np.log(p / q)), "-p / q", "q=n:positive p=n:positive"),
    "variance": P(lambda x: np.var(x), "2 / len(x) * (x - np.mean(x))", "x=n"),
    "log barrier": P(lambda x, A, b: -np.sum(np.log(9 + b - A @ x)), "A.T @ (1 / (9 + b - A @ x))", "x=d:positive A=nd:positive b=n:positive"),
    "log barrier, Hessian": P(lambda x, A, b: -np.sum(np.log(9 + b - A @ x)), "(A.T / (9 + b - A @ x) ** 2) @ A", "x=d:positive A=nd:positive b=n:positive", 2),
    "radial basis": P(lambda x, c, s: np.exp(-np.sum((x - c) ** 2) / (2 * s**2)), "-np.exp(-np.sum((x - c) ** 2) / (2 * s**2)) / s**2 * (x - c)", "x=n c=n s=:positive"),
    "two layers": P(two_layers, "u = cg.sigmoid(X @ W1 + b1); v = cg.sigmoid(u @ W2 + b2); d2 = 2 * (v - y) * v * (1 - v); X.T @ (d2 @ W2.T * u * (1 - u))", "W1=dk b1=k W2=kd b2=d X=nd y=nd"),
    "ReLU network": P(relu_network, "a = X @ W1; X.T @ (np.outer(np.maximum(0, a) @ W2 - y, W2) * (a > 0)) / len(y)", "W1=dk W2=k X=nd y=n"),
    "tanh unit": P(lambda w, X, y: 0.5 * np.sum((np.tanh(X @ w) - y) ** 2), "h = np.tanh(X @ w); X.T @ ((h - y) * (1 - h**2))", LINEAR),
    "attention": P(attention, "r = np.sqrt(Q.shape[1]); P = cg.softmax(Q @ K.T / r); D = G @ V.T; P * (D - np.sum(D * P, 1, keepdims=True)) @ K / r", "Q=nd K=kd V=kd G=nd"),
    "Rosenbrock": P(rosenbrock, "a = x[:-1]; r = x[1:] - a**2; np.pad(-400 * a * r - 2 * (1 - a), (0, 1)) + np.pad(200 * r, (1, 0))", "x=n"),
    "three axes": P(lambda A, B, C, T: np.sum((T - np.einsum("ir,jr,kr->ijk", A, B, C)) ** 2), "-2 * np.einsum('ijk,jr,kr->ir', T - np.einsum('ir,jr,kr->ijk', A, B, C), B, C)", "A=nk B=dk C=dk T=ndd"),
    "soft clusters": P(lambda C, X, R: np.sum(R * np.sum((X[:, None] - C[None]) ** 2, axis=2)), "-2 * np.einsum('ij,ijk->jk', R, X[:, None] - C)", "C=kd X=nd R=nk:positive"),
    "a scalar": P(lambda x: x**2 * np.sin(x), "2 * x * np.sin(x) + x**2 * np.cos(x)", "x="),
    "a scalar, twice": P(lambda x: np.exp(-(x**2) / 2), "(x**2 - 1) * np.exp(-(x**2) / 2)", "x=", 2),
}
# fmt: on

SMALL = {"n": 6, "d": 4, "k": 3}


@functools.cache
def formula_of(name):
    problem = PROBLEMS[name]
    example = arguments(problem, SMALL, np.random.default_rng(0))
    return cg.derive(problem.f, *example.values(), order=problem.order)
