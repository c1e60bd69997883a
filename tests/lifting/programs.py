"""Small real jobs, written as for NumPy alone. Each takes a vector of six numbers near 1."""

import abc
import copy
import functools
import math
from collections import defaultdict, deque, namedtuple
from dataclasses import dataclass, field
from enum import Enum
from math import exp, pi, sqrt

import numpy as np
import pandas as pd
import scipy.linalg
import scipy.sparse
from numpy import zeros
from numpy.linalg import norm
from scipy import special, stats
from scipy.linalg import cho_factor, cho_solve, expm
from scipy.spatial.distance import cdist

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(8, 3)), RNG.normal(size=8)
LABELS, COUNTS = RNG.integers(3, size=8), RNG.poisson(3, 8)
T = np.linspace(0, 1, 8)
ADJACENT = np.array([[0, 1, 1], [1, 0, 0], [1, 1, 0]])
TABLE = pd.DataFrame(X, columns=["a", "b", "c"])
LAPLACIAN = scipy.sparse.diags([1.0, -2.0, 1.0], [-1, 0, 1], (6, 6), "csr")
PROGRAMS = {}


def program(f=None, traces=True):
    if f is None:
        return functools.partial(program, traces=traces)
    PROGRAMS[f.__name__] = f, traces
    return f


@program
def heat_stencil(p):
    u = np.sin(pi * np.linspace(0, 1, 12))
    for _ in range(5):
        u[1:-1] += 0.2 * p[0] * (u[2:] - 2 * u[1:-1] + u[:-2])
        u[0], u[-1] = p[1], u[-2]
    return u @ u


@program
def wave_with_swapped_buffers(p):
    old, now, new = np.zeros(8), np.zeros(8), np.empty(8)
    now[1:7] = p
    for _ in range(4):
        new[1:-1] = 2 * now[1:-1] - old[1:-1] + 0.3 * np.diff(now, 2)
        new[[0, -1]] = 0
        old, now, new = now, new, old
    return np.sum(now**2)


@program
def gauss_seidel(p):
    grid = zeros((5, 5))
    grid[0, :], grid[:, -1] = p[:5], p[5]
    for _ in range(2):
        for i in range(1, 4):
            for j in range(1, 4):
                grid[i][j] = (
                    grid[i - 1][j] + grid[i + 1, j] + grid[i, j - 1] + grid[i, j + 1]
                ) ** 1 / 4
    return (grid**2).mean()


@program
def kalman_filter(p):
    F, H = np.array([[1, 0.1 * p[0]], [0, 1]]), np.array([[1.0, 0]])
    x, P, total = np.zeros((2, 1)), np.eye(2), 0
    for y in Y:
        x, P = F.dot(x), F.dot(P).dot(F.T) + np.diag([p[1], p[2]])
        S = H @ P @ H.T + p[3]
        K, r = P @ H.T @ np.linalg.inv(S), y - H @ x
        x += K @ r
        P -= K @ H @ P
        total -= 0.5 * (math.log(S[0, 0]) + (r.T @ np.linalg.solve(S, r)).item())
    return total


def unit(v):
    v /= norm(v)


@program
def gram_schmidt(p):
    Q = np.array([p[:3], p[3:] ** 2, [1, 0, 2]]).T.copy()
    for j in range(3):
        column = Q[:, j]
        for i in range(j):
            column -= Q[:, i].dot(column) * Q[:, i]
        unit(column)
    return Q.ravel() @ np.arange(9)


@program
def rk4_predators(p):
    def rates(y):
        change = np.empty_like(y)
        change[0] = p[0] * y[0] - p[1] * y[0] * y[1]
        change[1] = p[2] * y[0] * y[1] - p[3] * y[1]
        return change

    ys, h = np.zeros((6, 2)), 0.1
    ys[0] = p[4], p[5]
    for i in range(5):
        k1 = rates(ys[i])
        k2 = rates(ys[i] + h / 2 * k1)
        k3 = rates(ys[i] + h / 2 * k2)
        ys[i + 1] = ys[i] + h / 6 * (k1 + 2 * k2 + 2 * k3 + rates(ys[i] + h * k3))
    return np.sum((ys[:, 0] - 1) ** 2)


@program
def gaussian_process(p):
    K = p[0] * np.exp(-cdist(X / p[1:4], X / p[1:4], "sqeuclidean") / 2)
    K[np.diag_indices_from(K)] += p[4] ** 2
    factor = cho_factor(K, lower=True)
    return (Y - p[5]) @ cho_solve(factor, Y - p[5]) / 2 + np.log(np.diag(factor[0])).sum()


@program(traces=False)
def elimination_with_pivoting(p):
    A = np.c_[np.outer(p[:3], p[3:]) + X[:3], Y[:3]]
    for k in range(3):
        pivot = k + np.argmax(np.abs(A[k:, k]))
        A[[k, pivot]] = A[[pivot, k]]
        A[k] /= A[k, k]
        for i in range(3):
            if i != k:
                A[i, :] -= A[i, k] * A[k, :]
    return A[:, -1].sum()


@program
def cholesky_by_hand(p):
    A = np.cov(X.T) + np.outer(p[:3], p[:3]) + np.diag(p[3:])
    L = np.zeros_like(A)
    for i in range(3):
        for j in range(i + 1):
            s = sum(L[i, k] * L[j, k] for k in range(j))
            L[i, j] = sqrt(A[i, i] - s) if i == j else (A[i, j] - s) / L[j, j]
    return L.sum()


@program
def softmax_classifier(p):
    scores = X.dot(np.outer(p[:3], p[3:]))
    scores -= np.max(scores, axis=1, keepdims=True)
    np.exp(scores, out=scores)
    scores /= scores.sum(axis=1)[:, np.newaxis]
    one_hot = np.zeros((8, 3))
    one_hot[np.arange(8), LABELS] = 1
    return -np.sum(one_hot * np.log(scores)) / len(X)


@program
def hinge_loss(p):
    scores = X @ np.outer(p[:3], p[3:] - 1)
    margins = scores - scores[range(8), LABELS].reshape(-1, 1) + 1
    margins[margins < 0] = 0
    margins[range(8), LABELS] = 0
    return (margins**2).sum()


@program
def looped_convolution(p):
    image, kernel, out = np.pad(X, 1), p.reshape(2, 3), np.zeros((4, 3))
    for i, j in np.ndindex(out.shape):
        out[i, j] = np.max(np.tanh(image[2 * i : 2 * i + 2, j : j + 3] * kernel)) + np.sum(
            kernel[0] * image[i, j : j + 3]
        )
    return np.mean([v**2 for v in out.flat])


@program
def hidden_markov_model(p):
    A = special.softmax(np.array([[p[0], 0], [0, p[1]]]), axis=1)
    alpha = np.full((8, 2), -np.inf)
    alpha[0] = np.log(0.5) + stats.norm.logpdf(Y[0], [p[2], -p[3]], p[4:])
    for t in range(1, 8):
        for j in range(2):
            alpha[t, j] = special.logsumexp(alpha[t - 1] + np.log(A[:, j]))
        alpha[t] += stats.norm(loc=[p[2], -p[3]], scale=p[4:]).logpdf(Y[t])
    return special.logsumexp(alpha[-1])


@program
def negative_binomial(p):
    mu, r = np.exp(X.dot(p[:3]) / 3), p[3]
    return np.sum(
        special.gammaln(COUNTS + r)
        - math.lgamma(r)
        + special.xlogy(COUNTS, mu / (mu + r))
        + r * np.log(r / (mu + r))
    )


@program
def garch(p):
    variance = np.empty(len(Y))
    variance[0] = np.var(Y)
    for t in range(1, len(Y)):
        variance[t] = p[0] / 10 + p[1] / 5 * Y[t - 1] ** 2 + p[2] / 2 * variance[t - 1]
    return float(np.sum(np.log(2 * math.pi * variance) + Y**2 / variance))


@program
def black_scholes(p):
    def cdf(x):
        return (1 + math.erf(x / sqrt(2))) / 2

    spot, strike, sigma, years = 100 * p[0], 100 * p[1], p[2] / 5, float(p[3])
    d1 = (math.log(spot / strike) + (0.05 + sigma**2 / 2) * years) / (sigma * sqrt(years))
    return spot * cdf(d1) - strike * exp(-0.05 * years) * stats.norm.cdf(d1 - sigma * sqrt(years))


@program(traces=False)
def keplers_equation(p):
    mean, e = p[0], p[1] / 3
    anomaly = mean
    while abs(residual := anomaly - e * math.sin(anomaly) - mean) > 1e-14:
        anomaly -= residual / (1 - e * math.cos(anomaly))
    return 2 * math.atan2(sqrt(1 + e) * math.sin(anomaly / 2), sqrt(1 - e) * math.cos(anomaly / 2))


@program
def robot_arm(p):
    pose = np.identity(3)
    for angle, length in zip(p[:3], p[3:]):
        link = np.eye(3)
        link[:2, :2] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
        link[0, 2] = length
        pose = np.dot(pose, link)
    return math.hypot(*pose[:2, 2].tolist())


@program
def truss(p):
    stiffness = np.zeros((4, 4))
    for k, (a, b) in zip(p, [(0, 1), (1, 2), (2, 3), (0, 2), (1, 3)]):
        stiffness[np.ix_([a, b], [a, b])] += k * np.array([[1, -1], [-1, 1]])
    return scipy.linalg.solve(stiffness[1:, 1:], [0, 0, p[5]], assume_a="pos")[-1]


@program
def lennard_jones(p):
    positions = p.reshape(3, 2) * np.array([[0, 1], [1, 0], [2, 2]])
    distances = norm(positions[:, None] - positions[None], axis=-1)
    np.fill_diagonal(distances, np.inf)
    return np.sum(distances**-12 - distances**-6)


@program
def forces_by_scatter(p):
    first, second = np.triu_indices(6, 1)
    forces = np.zeros(6)
    pulls = np.tanh(p[first] - 2 * p[second])
    np.add.at(forces, first, pulls)
    np.subtract.at(forces, second, pulls)
    return forces.dot(forces)


@program
def page_rank(p):
    M = ADJACENT * p[:3]
    M /= M.sum(1, keepdims=True)
    rank = np.ones(3) / 3
    for _ in range(4):
        rank[:] = 0.15 / 3 + 0.85 * M.T.dot(rank) + ADJACENT.dot(p[3:]) / 100
    return rank[0]


@program
def energy_levels(p):
    H = np.diag(np.full(5, -1.0), 1) + np.diag(np.full(5, -1.0), -1)
    H.flat[::7] += 2 + p**2
    energies, states = np.linalg.eigh(H)
    return energies[0] + states[:, 1] ** 2 @ np.arange(6)


@program
def compartments(p):
    rates = np.zeros((3, 3))
    rates[~np.eye(3, dtype=bool)] = p
    np.fill_diagonal(rates, -rates.sum(axis=1))
    return sum(expm(rates * t)[0, 2] for t in (0.3, 1.0))


@program
def procrustes(p):
    A = X * p[:3] + np.sin(X * p[3:])
    A -= A.mean(0)
    U, _, Vt = np.linalg.svd(A.T @ X[::-1])
    return norm(A @ U @ Vt - X[::-1], "fro")


@program
def separable_least_squares(p):
    basis = np.column_stack([np.exp(-3 * p[0] * T), np.sin(5 * p[1] * T), np.ones_like(T)])
    weights, *_ = np.linalg.lstsq(basis, Y, rcond=None)
    return np.trapezoid((np.interp(T, T, basis @ weights) - np.polyval(list(p[2:]), T)) ** 2, T)


@program(traces=False)
def time_warping(p):
    D = np.full((7, 9), np.inf)
    D[0, 0] = 0
    for i in range(1, 7):
        for j in range(1, 9):
            D[i, j] = (p[i - 1] - Y[j - 1]) ** 2 + min(D[i - 1, j], D[i, j - 1], D[i - 1, j - 1])
    return D[-1, -1]


@program(traces=False)
def piecewise_tariff(p):
    @np.vectorize
    def price(x, rate):
        return rate * x if x < 1 else rate + (x - 1) ** 2

    used = np.r_[p[:4], 0.5, 1.5]
    return (
        price(used, p[4]).sum()
        + np.apply_along_axis(np.prod, 0, p.reshape(2, 3)).sum()
        + np.piecewise(p, [p < 1], [np.sin, 2.0]).sum()
    )


@program
def mixture(p):
    densities = np.zeros((8, 2))
    for k in range(2):
        densities[:, k] = stats.multivariate_normal.pdf(
            X, mean=(-1) ** k * p[:3], cov=np.diag(p[3:]) + 0.1
        )
    return np.log(densities.mean(1)).sum()


@program
def sparse_diffusion(p):
    u = p.copy()
    for _ in range(3):
        u += 0.2 * (LAPLACIAN @ u**2)
    return np.median(u)


@program
def columns_of_a_table(p):
    fitted = TABLE[["a", "b"]].values.dot(p[:2]) + p[2] * TABLE["c"] - TABLE.a.mean()
    fitted[:2] *= p[3]
    return np.mean((fitted - Y) ** 2)


@program
def simulation_with_its_own_noise(p):
    rng = np.random.default_rng(3)
    paths = rng.normal(size=(4, 5))
    paths[:, 0] = p[0]
    for t in range(1, 5):
        paths[:, t] *= p[1]
        paths[:, t] += paths[:, t - 1] * p[2]
    rng.shuffle(paths)
    return np.cumsum(paths[:, -1] ** 2).sum()


class Layer(abc.ABC):
    calls = 0

    @abc.abstractmethod
    def forward(self, x): ...

    def __call__(self, x):
        Layer.calls += 1
        return self.forward(x)


class Linear(Layer):
    def __init__(self, n_in, n_out):
        self.W = np.ones((n_in, n_out))

    @property
    def size(self):
        return self.W.size

    def forward(self, x):
        return x.dot(self.W)


class Rectified(Linear):
    def forward(self, x):
        self.z = z = super().forward(x)
        z[z < 0] *= 0.1
        return z


NETWORK = [Rectified(3, 1), Linear(1, 3)]


@program(traces=False)
def network_of_classes(p):
    h, start = X, 0
    for layer in NETWORK:
        layer.W.flat[:] = p[start : start + layer.size]
        h, start = layer(h), start + layer.size
    return np.sum(h**2) + NETWORK[0].z.sum()


State = namedtuple("State", "position velocity")


class Method(Enum):
    EULER, LEAPFROG = 1, 2


@dataclass
class Spring:
    stiffness: float
    state: State
    trail: list = field(default_factory=list)
    rest: np.ndarray = field(default_factory=lambda: np.zeros(2))

    @staticmethod
    def length(v):
        return math.sqrt(v.dot(v))

    @functools.cached_property
    def damping(self):
        return np.array([0.1, 0.1 * self.stiffness])

    def advance(self, method):
        position, velocity = self.state
        velocity -= 0.1 * (self.stiffness * (position - self.rest) + self.damping * velocity)
        position += velocity * (0.1 if method is Method.LEAPFROG else 0)
        self.trail.append(position.copy())


@program
def spring_as_a_dataclass(p):
    spring = Spring(p[0], State(np.array(p[1:3]), np.asarray(p[3:5]) * 1))
    spring.rest[1] = p[5]
    earlier = copy.deepcopy(spring)
    for _ in range(3):
        spring.advance(Method.LEAPFROG)
    return Spring.length(np.array(spring.trail).sum(0)) * earlier.state.position[0]


def as_vector(x):
    if np.isscalar(x) or isinstance(x, float):
        return np.array([x, 1.0])
    return x if isinstance(x, np.ndarray) and type(x) is np.ndarray else None


@program
def checks_its_types(p):
    assert p.dtype == float and hasattr(p, "shape") and not hasattr(p[0], "__len__")
    return as_vector(p[0]).dot(as_vector(p[1:3]))


@program
def imports_inside(p):
    from math import tanh

    import numpy.linalg as la
    from numpy import ones

    totals, recent = defaultdict(float), deque(maxlen=2)
    for label, x in zip(LABELS, p):
        recent.append(x)
        totals[label] += tanh(sum(recent))
    v = ones(3, dtype=float)
    v[: len(totals)] = list(totals.values())
    return la.norm(v, 3)


@functools.cache
def binomial(n, k):
    row = np.zeros(n + 1)
    row[k] = math.comb(n, k)
    return row


@program
def bezier_curve(p):
    with np.errstate(all="ignore"):
        basis = sum(binomial(5, k).dot(p) * T**k * (1 - T) ** (5 - k) for k in range(6))
    return np.hypot(1, np.gradient(basis, T)).sum()


@program
def survival_by_partial_likelihood(p):
    risks = np.polynomial.polynomial.polyval(T, p)
    trend = np.fromfunction(lambda i: p[0] * i, (3,))
    steps = sum(i * x for (i,), x in np.ndenumerate(np.ediff1d(trend, to_begin=p[1])))
    return np.sum(np.logaddexp.accumulate(risks) - risks) + steps**2
