"""Right derivations, written as courses write them. `planting.py` puts one mistake in each.

A derivation's lines are those between "# derivation" and "# end", which may say what else to try:
`h/z` puts h for z, and `+W` adds a term in W.
"""

import numpy as np

import chaingrad as cg


def sigmoid(z):
    return 1.0 / (1.0 + np.exp(-z))


def sigmoid_prime(z):
    return sigmoid(z) * (1 - sigmoid(z))


def logistic_cost(theta, X, y, lam):
    m = len(y)
    h = sigmoid(X @ theta)
    J = -(y @ np.log(h) + (1 - y) @ np.log(1 - h)) / m
    J += lam / (2 * m) * np.sum(theta[1:] ** 2)
    # derivation +theta
    error = h - y
    grad = X.T @ error / m
    grad[1:] += lam / m * theta[1:]
    # end
    return J, grad


def logistic_regression(rng):
    data = rng.normal(size=4), rng.normal(size=(7, 4)), rng.integers(2, size=7), 0.7
    return cg.check_gradient, logistic_cost, logistic_cost, *data


def svm_loss_naive(W, X, y, reg):
    dW = np.zeros(W.shape)
    num_classes, num_train = W.shape[1], X.shape[0]
    loss = 0.0
    for i in range(num_train):
        scores = X[i].dot(W)
        for j in range(num_classes):
            if j == y[i]:
                continue
            margin = scores[j] - scores[y[i]] + 1
            if margin > 0:
                loss += margin
                # derivation
                dW[:, j] += X[i]
                dW[:, y[i]] -= X[i]
                # end
    loss /= num_train
    loss += reg * np.sum(W * W)
    # derivation +W
    dW /= num_train
    dW += 2 * reg * W
    # end
    return loss, dW


def hinge_with_loops(rng):
    data = rng.normal(size=(4, 3)) / 3, rng.normal(size=(6, 4)), rng.integers(3, size=6), 0.3
    return cg.check_gradient, svm_loss_naive, svm_loss_naive, *data


def softmax_loss(W, X, y, reg):
    N = X.shape[0]
    scores = X.dot(W)
    scores -= scores.max(axis=1, keepdims=True)
    probs = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
    loss = -np.log(probs[range(N), y]).sum() / N + reg * np.sum(W * W)
    # derivation scores/probs
    dscores = probs.copy()
    dscores[range(N), y] -= 1
    dW = X.T.dot(dscores) / N + 2 * reg * W
    # end
    return loss, dW


def softmax_classifier(rng):
    data = rng.normal(size=(5, 3)), rng.normal(size=(5, 5)), rng.integers(3, size=5), 0.2
    return cg.check_gradient, softmax_loss, softmax_loss, *data


def net_loss(params, X, Y):
    z1 = X @ params["W1"] + params["b1"]
    h = sigmoid(z1)
    z2 = h @ params["W2"] + params["b2"]
    p = sigmoid(z2)
    return -np.mean(np.sum(Y * np.log(p) + (1 - Y) * np.log(1 - p), axis=1))


def net_gradients(params, X, Y):
    W1, b1, W2, b2 = (params[key] for key in ("W1", "b1", "W2", "b2"))
    z1 = X @ W1 + b1
    h = sigmoid(z1)
    z2 = h @ W2 + b2
    p = sigmoid(z2)
    # derivation h/z1 z2/p z1/h W1/W2 +b1 +W2
    dz2 = (p - Y) / len(X)
    dW2 = h.T @ dz2
    db2 = dz2.sum(axis=0)
    dh = dz2 @ W2.T
    dz1 = dh * sigmoid_prime(z1)
    dW1 = X.T @ dz1
    db1 = dz1.sum(axis=0)
    # end
    return {"dW1": dW1, "db1": db1, "dW2": dW2, "db2": db2}


def two_layers(rng):
    shapes = {"W1": (3, 4), "b1": 4, "W2": (4, 4), "b2": 4}
    params = {name: rng.normal(size=shape) for name, shape in shapes.items()}
    return (
        cg.check_gradient,
        net_loss,
        net_gradients,
        params,
        rng.normal(size=(6, 3)),
        rng.random((6, 4)),
    )


class Network:
    def __init__(self, sizes, rng):
        self.num_layers = len(sizes)
        self.biases = [rng.normal(size=(n, 1)) for n in sizes[1:]]
        self.weights = [rng.normal(size=(n, m)) for m, n in zip(sizes, sizes[1:])]  # noqa: RUF007

    def cost(self, x, y):
        for b, w in zip(self.biases, self.weights):
            x = sigmoid(np.dot(w, x) + b)
        return 0.5 * np.linalg.norm(x - y) ** 2

    def backprop(self, x, y):
        nabla_b = [np.zeros(b.shape) for b in self.biases]
        nabla_w = [np.zeros(w.shape) for w in self.weights]
        activations, zs = [x], []
        for b, w in zip(self.biases, self.weights):
            zs.append(np.dot(w, activations[-1]) + b)
            activations.append(sigmoid(zs[-1]))
        # derivation activations/zs
        delta = (activations[-1] - y) * sigmoid_prime(zs[-1])
        nabla_b[-1] = delta
        nabla_w[-1] = np.dot(delta, activations[-2].T)
        for k in range(2, self.num_layers):
            slope = sigmoid_prime(zs[-k])
            delta = np.dot(self.weights[-k + 1].T, delta) * slope
            nabla_b[-k] = delta
            nabla_w[-k] = np.dot(delta, activations[-k - 1].T)
        # end
        return {"weights": nabla_w, "biases": nabla_b}


def network_class(rng):
    data = Network([2, 3, 3, 3], rng), rng.normal(size=(2, 1)), rng.random((3, 1))
    return cg.check_gradient, Network.cost, Network.backprop, *data


def conv_forward(x, w, b, conv_param):
    stride, pad = conv_param["stride"], conv_param["pad"]
    (N, _, H, W), (F, _, HH, WW) = x.shape, w.shape
    x_pad = np.pad(x, ((0, 0), (0, 0), (pad, pad), (pad, pad)))
    out = np.zeros((N, F, 1 + (H + 2 * pad - HH) // stride, 1 + (W + 2 * pad - WW) // stride))
    for n, f, i, j in np.ndindex(out.shape):
        window = x_pad[n, :, i * stride : i * stride + HH, j * stride : j * stride + WW]
        out[n, f, i, j] = np.sum(window * w[f]) + b[f]
    return out, (x_pad, w, stride, pad)


def conv_backward(dout, cache):
    x_pad, w, stride, pad = cache
    _, _, HH, WW = w.shape
    dx_pad, dw, db = np.zeros_like(x_pad), np.zeros_like(w), np.zeros(len(w))
    for n, f, i, j in np.ndindex(dout.shape):
        top, left = i * stride, j * stride
        window = x_pad[n, :, top : top + HH, left : left + WW]
        # derivation w[f]/window
        db[f] += dout[n, f, i, j]
        dw[f] += window * dout[n, f, i, j]
        dx_pad[n, :, top : top + HH, left : left + WW] += w[f] * dout[n, f, i, j]
        # end
    return dx_pad[:, :, pad:-pad, pad:-pad], dw, db


def convolution(rng):
    data = rng.normal(size=(2, 2, 4, 4)), rng.normal(size=(2, 2, 3, 3)), rng.normal(size=2)
    return cg.check_layer, conv_forward, conv_backward, *data, {"stride": 1, "pad": 1}


def pool_forward(x, size):
    N, C, H, W = x.shape
    out = np.zeros((N, C, H // size, W // size))
    for n, c, i, j in np.ndindex(out.shape):
        out[n, c, i, j] = np.max(x[n, c, i * size : (i + 1) * size, j * size : (j + 1) * size])
    return out, (x, size)


def pool_backward(dout, cache):
    x, size = cache
    dx = np.zeros_like(x)
    for n, c, i, j in np.ndindex(dout.shape):
        rows, columns = slice(i * size, (i + 1) * size), slice(j * size, (j + 1) * size)
        window = x[n, c, rows, columns]
        mask = window == np.max(window)
        # derivation window/mask
        dx[n, c, rows, columns] += mask * dout[n, c, i, j]
        # end
    return dx


def pooling(rng):
    return cg.check_layer, pool_forward, pool_backward, rng.normal(size=(2, 2, 4, 4)), 2


def lstm_step_forward(x, prev_h, prev_c, Wx, Wh, b):
    H = prev_h.shape[1]
    a = x @ Wx + prev_h @ Wh + b
    i, f, o = sigmoid(a[:, :H]), sigmoid(a[:, H : 2 * H]), sigmoid(a[:, 2 * H : 3 * H])
    g = np.tanh(a[:, 3 * H :])
    next_c = f * prev_c + i * g
    next_h = o * np.tanh(next_c)
    return next_h, next_c, (x, prev_h, prev_c, Wx, Wh, i, f, o, g, next_c)


def lstm_step_backward(dnext_h, dnext_c, cache):
    x, prev_h, prev_c, Wx, Wh, i, f, o, g, next_c = cache
    # derivation prev_c/next_c next_c/prev_c f/i dnext_c/dc
    do = dnext_h * np.tanh(next_c)
    dc = dnext_c + dnext_h * o * (1 - np.tanh(next_c) ** 2)
    dprev_c = dc * f
    dai = dc * g * i * (1 - i)
    daf = dc * prev_c * f * (1 - f)
    dao = do * o * (1 - o)
    dag = dc * i * (1 - g**2)
    da = np.hstack([dai, daf, dao, dag])
    dx, dprev_h = da @ Wx.T, da @ Wh.T
    dWx, dWh = x.T @ da, prev_h.T @ da
    db = da.sum(axis=0)
    # end
    return dx, dprev_h, dprev_c, dWx, dWh, db


def lstm(rng):
    shapes = [(3, 4), (3, 2), (3, 2), (4, 8), (2, 8), 8]
    return (
        cg.check_layer,
        lstm_step_forward,
        lstm_step_backward,
        *[rng.normal(size=s) for s in shapes],
    )


def batchnorm_forward(x, gamma, beta, eps):
    mu = x.mean(axis=0)
    xc = x - mu
    var = np.mean(xc**2, axis=0)
    std = np.sqrt(var + eps)
    xn = xc / std
    return gamma * xn + beta, (x, xc, xn, std, gamma)


def batchnorm_backward(dout, cache):
    x, xc, xn, std, gamma = cache
    N = len(x)
    # derivation x/xc xc/xn dout/dxn
    dbeta = dout.sum(axis=0)
    dgamma = np.sum(xn * dout, axis=0)
    dxn = gamma * dout
    dstd = -np.sum(dxn * xc / std**2, axis=0)
    dvar = 0.5 * dstd / std
    dxc = dxn / std
    dxc += 2.0 / N * xc * dvar
    dmu = -dxc.sum(axis=0)
    dx = dxc + dmu / N
    # end
    return dx, dgamma, dbeta


def batch_norm(rng):
    data = rng.normal(1, 2, (6, 3)), rng.normal(size=3), rng.normal(size=3), 1e-5
    return cg.check_layer, batchnorm_forward, batchnorm_backward, *data


def embedding_forward(x, W):
    return W[x], (x, W)


def embedding_backward(dout, cache):
    x, W = cache
    dW = np.zeros_like(W)
    # derivation
    np.add.at(dW, x, dout)
    # end
    return dW


def embeddings(rng):
    return (
        cg.check_layer,
        embedding_forward,
        embedding_backward,
        rng.integers(4, size=(2, 5)),
        rng.normal(size=(5, 3)),
    )


def skipgram(center, U, target, negatives):
    positive = sigmoid(U[target] @ center)
    negative = sigmoid(-U[negatives] @ center)
    loss = -np.log(positive) - np.sum(np.log(negative))
    # derivation +center
    dcenter = (positive - 1) * U[target] + (1 - negative) @ U[negatives]
    dU = np.zeros_like(U)
    dU[target] += (positive - 1) * center
    for k, word in enumerate(negatives):
        dU[word] += (1 - negative[k]) * center
    # end
    return loss, dcenter, dU


def negative_sampling(rng):
    return (
        cg.check_gradient,
        skipgram,
        skipgram,
        rng.normal(size=3),
        rng.normal(size=(5, 3)),
        1,
        [0, 3, 3, 4],
    )


def rnn(Wxh, Whh, Why, inputs, targets):
    hs, ps, loss = {-1: np.zeros((len(Whh), 1))}, {}, 0
    for t in range(len(inputs)):
        hs[t] = np.tanh(Wxh[:, [inputs[t]]] + Whh @ hs[t - 1])
        y = Why @ hs[t]
        ps[t] = np.exp(y) / np.sum(np.exp(y))
        loss += -np.log(ps[t][targets[t], 0])
    dWxh, dWhh, dWhy = np.zeros_like(Wxh), np.zeros_like(Whh), np.zeros_like(Why)
    dhnext = np.zeros_like(hs[0])
    for t in reversed(range(len(inputs))):
        dy = np.copy(ps[t])
        # derivation hs[t]/hs[t-1] dh/dhraw
        dy[targets[t]] -= 1
        dWhy += dy @ hs[t].T
        dh = Why.T @ dy + dhnext
        dhraw = (1 - hs[t] * hs[t]) * dh
        dWxh[:, [inputs[t]]] += dhraw
        dWhh += dhraw @ hs[t - 1].T
        dhnext = Whh.T @ dhraw
        # end
    return loss, dWxh, dWhh, dWhy


def character_rnn(rng):
    weights = [rng.normal(size=shape) / 2 for shape in [(3, 4), (3, 3), (4, 3)]]
    return cg.check_gradient, rnn, rnn, *weights, [0, 2, 1, 2, 3], [2, 1, 2, 3, 0]


def hand_position(q, lengths):
    x = lengths[0] * np.cos(q[0]) + lengths[1] * np.cos(q[0] + q[1])
    y = lengths[0] * np.sin(q[0]) + lengths[1] * np.sin(q[0] + q[1])
    return np.array([x, y])


def arm_jacobian(q, lengths):
    l1, l2 = lengths
    s1, c1, s12, c12 = np.sin(q[0]), np.cos(q[0]), np.sin(q[0] + q[1]), np.cos(q[0] + q[1])
    # derivation l1/l2 s1/s12 s12/c12
    return np.array([
        [-l1 * s1 - l2 * s12, -l2 * s12],
        [l1 * c1 + l2 * c12, l2 * c12],
    ])  # fmt: skip
    # end


def robot_arm(rng):
    return cg.check_jacobian, hand_position, arm_jacobian, rng.normal(size=2), [1.3, 0.6]


def ridge_logistic(w, X, y, lam):
    return np.sum(np.log1p(np.exp(X @ w)) - y * (X @ w)) + lam * w @ w


def ridge_logistic_hessian(w, X, y, lam):
    z = X @ w
    p = sigmoid(z)
    # derivation z/p
    S = np.diag(p * (1 - p))
    H = X.T @ S @ X
    H += 2 * lam * np.eye(len(w))
    # end
    return H


def newton(rng):
    data = rng.normal(size=3), rng.normal(size=(7, 3)), rng.integers(2, size=7), 0.4
    return cg.check_hessian, ridge_logistic, ridge_logistic_hessian, *data


def cofi_cost(params, Y, R, features, lam):
    movies, users = Y.shape
    X = params[: movies * features].reshape(movies, features)
    Theta = params[movies * features :].reshape(users, features)
    error = (X @ Theta.T - Y) * R
    J = np.sum(error**2) / 2 + lam / 2 * (np.sum(X**2) + np.sum(Theta**2))
    # derivation X/Theta Theta/X
    X_grad = error @ Theta + lam * X
    Theta_grad = error.T @ X + lam * Theta
    grad = np.concatenate([X_grad.ravel(), Theta_grad.ravel()])
    # end
    return J, grad


def collaborative_filtering(rng):
    data = rng.normal(size=24), rng.normal(size=(4, 4)), 1.0 * (rng.random((4, 4)) < 0.7), 3, 1.5
    return cg.check_gradient, cofi_cost, cofi_cost, *data


def attention_forward(Q, K, V):
    S = Q @ K.T / np.sqrt(Q.shape[1])
    E = np.exp(S)
    P = E / E.sum(axis=1, keepdims=True)
    return P @ V, (Q, K, V, S, P)


def attention_backward(dout, cache):
    Q, K, V, S, P = cache  # noqa: RUF059
    scale = np.sqrt(Q.shape[1])
    # derivation S/P Q/K K/Q
    dV = P.T @ dout
    dP = dout @ V.T
    dS = P * (dP - np.sum(dP * P, axis=1, keepdims=True))
    dQ = dS @ K / scale
    dK = dS.T @ Q / scale
    # end
    return dQ, dK, dV


def attention(rng):
    return cg.check_layer, attention_forward, attention_backward, *rng.normal(size=(3, 4, 3))


def autoencoder_cost(W1, W2, X, beta, rho):
    hidden = sigmoid(W1 @ X)
    rho_hat = hidden.mean(axis=1, keepdims=True)
    output = W2 @ hidden
    sparsity = np.sum(rho * np.log(rho / rho_hat) + (1 - rho) * np.log((1 - rho) / (1 - rho_hat)))
    return 0.5 * np.sum((output - X) ** 2) / X.shape[1] + beta * sparsity


def autoencoder_gradient(W1, W2, X, beta, rho):
    m = X.shape[1]
    z = W1 @ X
    hidden = sigmoid(z)
    rho_hat = hidden.mean(axis=1, keepdims=True)
    # derivation z/hidden +W1
    delta3 = W2 @ hidden - X
    pull = beta * (-rho / rho_hat + (1 - rho) / (1 - rho_hat))
    delta2 = (W2.T @ delta3 + pull) * hidden * (1 - hidden)
    W2_grad = delta3 @ hidden.T / m
    W1_grad = delta2 @ X.T / m
    # end
    return W1_grad, W2_grad


def sparse_autoencoder(rng):
    data = rng.normal(size=(3, 3)), rng.normal(size=(3, 3)), rng.normal(size=(3, 6)), 0.8, 0.2
    return cg.check_gradient, autoencoder_cost, autoencoder_gradient, *data


PROBLEMS = [
    logistic_regression, hinge_with_loops, softmax_classifier, two_layers, network_class,
    convolution, pooling, lstm, batch_norm, embeddings, negative_sampling, character_rnn, robot_arm,
    newton, collaborative_filtering, attention, sparse_autoencoder,
]  # fmt: skip
