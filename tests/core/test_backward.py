import gc
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest
from numpy.testing import assert_allclose
from numpy.testing import assert_array_equal as equal

import chaingrad as cg
from chaingrad import Value, nn


def peak_memory(run):
    tracemalloc.start()
    try:
        run()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("start", "length"), [(1.0, 2000), (1.0, 1_000_000), ([1.0], 30_000)])
def test_long_chain(start, length):
    x = y = Value(start)
    for _ in range(length):
        y = y + x
    y.backward()
    assert x.grad == length + 1
    assert str(length + 1) in repr(y) or "e+06" in repr(y)
    assert pickle.loads(pickle.dumps(y)).data == length + 1
    del y


def test_leaves_add_up_and_other_nodes_show_the_latest_pass():
    x = Value(2.0)
    cube = x**3
    y = cube * 1
    y.backward()
    y.backward()
    assert (x.grad, cube.grad) == (24, 1)


def test_shared_node():
    x = Value(3.0)
    b = x + x
    (b * b + b).backward()
    assert x.grad == 26


def test_published_figures():
    x1, x2 = Value(2.0), Value(5.0)
    y = np.log(x1) + x1 * x2 - np.sin(x2)  # Baydin et al.
    y.backward()
    assert_allclose([y.data, x1.grad, x2.grad], [11.65207146, 5.5, 1.71633781], atol=5e-9)
    w, x = Value([2, -3, -3]), Value([-1, -2])
    y = (w[0] * x[0] + w[1] * x[1] + w[2]).sigmoid()  # Stanford CS231n
    y.backward()
    assert_allclose(y.data, 0.73105858, atol=5e-9)
    assert_allclose(w.grad, [-0.19661193, -0.39322387, 0.19661193], atol=5e-9)
    assert_allclose(x.grad, [0.39322387, -0.58983580], atol=5e-9)


def test_training_leaves_no_garbage():
    model, x = nn.MLP([4, 8, 1], seed=0), np.ones((50, 4))
    optimizer = nn.Adam(model.parameters())

    def train(steps):
        for _ in range(steps):
            optimizer.zero_grad()
            nn.mse(model(x), x[:, 0]).backward()
            optimizer.step()

    gc.disable()
    try:
        train(200)
        assert peak_memory(lambda: train(400)) < 1.5 * peak_memory(lambda: train(20))
    finally:
        gc.enable()


@pytest.mark.parametrize("size", [3, 5000])
def test_gradient_belongs_to_the_pass_that_ran(size):
    given, c, index = np.full(size, 2.0), np.full(size, 3.0), np.array([0, 0])
    x = Value(given)
    handle = x.data
    first = x[:1]
    y = np.sum(x * x * c) + x[index].sum()
    c[:] = given[:] = handle[:] = 0
    index[:] = 1
    x.data = np.full(size, 7.0)
    y.backward()
    equal(x.grad, [14] + [12] * (size - 1))
    assert first.data == 2


def test_each_use_of_a_reused_buffer_keeps_its_own_contents():
    x, buffer, y = Value(np.ones(5000)), np.zeros(5000), 0
    for fill in (1, 1, 2, 4):
        buffer[:] = fill
        y = y + x @ buffer
    y.backward()
    equal(x.grad, 8)


def test_a_large_constant_in_a_loop_is_kept_once():
    matrix = np.eye(300)

    def run():
        y = Value(np.ones(300))
        for _ in range(50):
            y = matrix.T @ y

    assert peak_memory(run) < 3 * matrix.nbytes


def test_second_derivative_after_a_parameter_changed():
    w = Value(2.0)

    def f(x):
        y = w * x * x
        w.data = 5.0
        return y

    assert cg.grad(cg.grad(f))(1.0) == 4


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("poison", [1.0, -1.0])
def test_no_two_gradients_share_memory(poison):
    a, b, c, seed = Value([1.0, 2.0]), Value([[3.0, 4.0]]), Value([poison, 1.0]), np.ones(2)
    z = a + b.reshape(2)
    y = z + np.where(c > 0, np.sqrt(c), 0)
    y.backward(seed)
    a.grad *= 2
    z.grad[:] = 5
    equal([a.grad, b.grad[0], y.grad, seed], [[2, 2], [1, 1], [1, 1], [1, 1]])


def test_bad_backward_calls():
    with pytest.raises(ValueError, match=r"shape \(2,\).*seed"):
        Value([1, 2]).backward()
    with pytest.raises(ValueError, match="seed has shape"):
        Value([1, 2]).backward([1, 2, 3])
    with cg.no_grad():
        y = Value(1.0) * 2
    with pytest.raises(RuntimeError, match="no_grad"):
        y.backward()


def test_unwanted_gradients_are_not_computed():
    calls = []
    counted = cg.Op("counted", np.positive, lambda g, out, x: calls.append(1) or g)
    w = Value([1.0, 2.0])
    cg.grad(lambda x: np.sum(x * counted(w)))(np.ones(2))
    (w * counted(Value([1.0, 2.0], name="c", requires_grad=False))).sum().backward()
    assert not calls


def test_a_loop_over_rows_scatters_once(monkeypatch):
    made, zeros = [], np.zeros
    x = Value(np.ones((200, 3)))
    y = sum(row.sum() for row in x)
    monkeypatch.setattr(np, "zeros", lambda *args: made.append(args) or zeros(*args))
    y.backward()
    assert len(made) == 1
    equal(x.grad, 1)


def test_threads_do_not_share_modes():
    meet = Barrier(2, timeout=30)

    def train(wait):
        model = nn.MLP([1, 4, 1], seed=0)
        wait()
        nn.mse(model([[1.0]]), [2.0]).backward()
        wait()
        return model.layers[1].weight.grad

    def look():
        with cg.no_grad():
            meet.wait()
            y = Value(1.0) * 2
            meet.wait()
        return y.requires_grad

    with ThreadPoolExecutor(2) as pool:
        trained, looked = pool.submit(train, meet.wait), pool.submit(look)
    equal(trained.result(), train(lambda: None))
    assert looked.result() is False


def test_detect_nan_names_the_users_line():
    x = Value([0.0, -1.0])
    with (
        cg.detect_nan(),
        pytest.raises(FloatingPointError, match=r"sqrt.*test_backward.py.*np.sqrt\(x\)"),
    ):
        np.sqrt(x)
    with cg.detect_nan(), pytest.raises(FloatingPointError, match=r"derivative of cbrt.*np.cbrt"):
        (np.cbrt(x) ** 3).sum().backward()
    with cg.detect_nan(), pytest.raises(FloatingPointError, match="added up"):
        (np.cbrt(x) - np.cbrt(x)).sum().backward()


def test_detect_nan_ignores_what_it_did_not_make():
    x = Value([0.0, 4.0])
    with cg.detect_nan():
        np.where(x > 0, np.sqrt(x) * [np.nan, 1], 0).sum().backward()
    equal(x.grad, [0, 0.25])
