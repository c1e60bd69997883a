"""A step as people write it, recorded, against the same step run as it is."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from numpy.testing import assert_array_equal as equal

import chaingrad as cg
from chaingrad import nn

BATCHES = np.random.default_rng(0).normal(size=(6, 8, 3))


def supervised(optimizer_for):
    def make():
        layers = [nn.Dense(2, 4, "tanh"), nn.BatchNorm(4), nn.Dropout(0.3), nn.Dense(4, 1)]
        model = nn.Sequential(layers, seed=0)
        optimizer = optimizer_for(model.parameters())

        def step(batch):
            optimizer.zero_grad()
            loss = nn.mse(model(batch[:, :2]), batch[:, 2:])
            loss.backward()
            optimizer.step()
            return loss

        return step, list(model.named_state().values())

    return make


def adversarial():
    maker, judge = nn.MLP([1, 4, 2], seed=0), nn.MLP([2, 4, 1], seed=1)
    first, second = nn.Adam(judge.parameters(), 0.01), nn.SGD(maker.parameters(), 0.1, momentum=0.5)

    def step(batch):
        fake = maker(batch[:, :1])
        first.zero_grad()
        (cg.softplus(judge(fake.detach())) + cg.softplus(-judge(batch[:, 1:]))).mean().backward()
        first.step()
        second.zero_grad()
        loss = cg.softplus(-judge(fake)).mean()
        loss.backward()
        second.step()
        return loss

    return step, maker.parameters() + judge.parameters()


def by_hand():
    w, b = cg.Value([0.1, 0.2]), cg.Value(0.0)

    def step(batch):
        loss = np.mean((batch[:, :2] @ w + b - batch[:, 2]) ** 2)
        loss.backward()
        norm = np.sqrt(sum(np.sum(p.grad**2) for p in (w, b)))
        for p in (w, b):
            p.grad *= np.minimum(1, 0.5 / norm)
            p.data -= 0.1 * p.grad
            p.grad = 0.0
        return loss + norm

    return step, [w, b]


def accumulating():
    model = nn.MLP([3, 1], seed=0)
    optimizer = nn.Adam(model.parameters(), lambda t: 0.1 / (1 + t))

    def step(batch):
        for half in (batch[:4], batch[4:]):
            (model(half) ** 2).mean().backward()
            optimizer.step()
        return model.layers[0].weight.grad.sum()

    return step, model.parameters()


def reading_the_optimizer():
    w = cg.Value([1.0, 2.0])
    optimizer = nn.SGD([w], 0.1)

    def step(batch):
        loss = np.sum(np.sin(batch[:, :2] @ w)) * (1 + optimizer.steps)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        w.data *= 1 - optimizer.lr / optimizer.steps
        return loss

    return step, [w]


def numbers(values):
    return np.concatenate([x for v in values for x in (v.data, v.grad)], None)


@pytest.mark.parametrize(
    "make",
    [
        supervised(lambda p: nn.SGD(p, 0.1)),
        supervised(lambda p: nn.AdamW(p, lambda t: 0.1 * 0.5**t, clip_norm=0.3)),
        adversarial,
        by_hand,
        accumulating,
        reading_the_optimizer,
    ],
)
def test_each_call_is_one_step_and_recording_is_none(make):
    (eager, theirs), (step, ours) = make(), make()
    program = cg.trace(step, BATCHES[0])
    equal(numbers(ours), numbers(theirs))
    for i, batch in enumerate(BATCHES):
        loss = (step if i == 3 else program)(batch)  # the two can take turns
        assert_allclose(loss.item(), eager(batch).item(), rtol=1e-9)
        assert_allclose(numbers(ours), numbers(theirs), rtol=1e-7, atol=1e-8)


def test_an_optimizers_settings_are_read_on_each_call():
    w = cg.Value(0.0)
    optimizer = nn.SGD([w], 1.0)

    def step():
        optimizer.zero_grad()
        (3 * w).backward()
        optimizer.step()

    program = cg.trace(step)
    program()
    optimizer.lr = 0.5
    program()
    optimizer.clip_norm = 1.0
    program()
    assert (w.data, optimizer.steps) == (pytest.approx(-5), 3)


def test_what_a_program_could_not_repeat_is_refused_and_nothing_moves():
    model = nn.MLP([3, 1], seed=0)
    optimizer, velocity = nn.SGD(model.parameters(), 0.1), [np.zeros((3, 1))]

    def decaying():
        optimizer.lr *= 0.5

    def with_momentum(x):
        model(x).sum().backward()
        weight = model.layers[0].weight
        velocity[0] = 0.9 * velocity[0] + weight.grad
        weight.data -= velocity[0]

    before = numbers(model.parameters())
    with pytest.raises(TypeError, match="change to the optimiser's lr"):
        cg.trace(decaying)
    with pytest.raises(ValueError, match="keep it in a Value"):
        cg.trace(with_momentum, BATCHES[0])
    equal(numbers(model.parameters()), before)
    equal(velocity[0], 0)
    assert optimizer.lr == 0.1


def passed_in(model, optimizer, batch):
    try:
        model.zero_grad()
        loss = nn.mse(model(batch[:, :2]), batch[:, 2:])
        loss.backward()
    except Exception:
        return 0.0
    optimizer.step()
    return loss


@pytest.mark.parametrize("finish", [lambda p: p, lambda p: p.compile()])
def test_the_model_and_the_optimizer_may_be_arguments(finish):
    def make():
        layers = [nn.Dense(2, 4, "tanh"), nn.BatchNorm(4), nn.Dropout(0.3), nn.Dense(4, 1)]
        return (model := nn.Sequential(layers, seed=0)), nn.Adam(model.parameters(), 0.1)

    ours, theirs = make(), make()
    program = finish(cg.trace(passed_in, *ours, BATCHES[0]))
    for i, batch in enumerate(BATCHES):
        ours[0].train(i != 3), theirs[0].train(i != 3)
        assert_allclose(program(*ours, batch), passed_in(*theirs, batch).item(), rtol=1e-7)
    assert_allclose(*[numbers(m.named_state().values()) for m, _ in (ours, theirs)], atol=1e-6)
    with pytest.raises(ValueError, match="trains the model that it was recorded with"):
        program(theirs[0], ours[1], BATCHES[0])
    loaded = pickle.loads(pickle.dumps((program, ours)))
    assert_allclose(loaded[0](*loaded[1], BATCHES[0]), program(*ours, BATCHES[0]))


def test_an_arguments_own_gradient_and_data_are_meant():
    def descend(parameters, rate):
        for p in parameters["all"]:
            p.data -= rate * p.grad

    w = cg.Value([1.0, 2.0])
    w.grad = [10.0, 20.0]
    equal(cg.trace(lambda w: w.grad + w.data, w)(w), [11, 22])
    cg.trace(descend, {"all": [w]}, 0.5)({"all": [w]}, 0.1)
    equal(w.data, 0)


def test_a_function_may_begin_to_train_its_argument_later():
    def f(w):
        loss = w * w
        return loss.backward() if training else loss

    training, w = False, cg.Value(3.0)
    program = cg.trace(f, w)
    assert program(cg.Value(4.0)) == 16
    training = True
    program(w), program(w)
    assert w.grad == 12


def test_a_graph_from_before_the_recording_adds_its_gradients_on_each_call():
    w = cg.Value(3.0)
    earlier = w * w
    program = cg.trace(lambda: earlier.backward())
    assert w.grad == 0
    w.data = 100.0
    program(), program()
    assert w.grad == 12


class Gated(nn.Model):
    def __init__(self):
        self.a, self.b = nn.Dense(2, 1, seed=0), nn.Dense(2, 1, "sigmoid", seed=1)

    def forward(self, x):
        return self.a(x) * self.b(x)


class Branching(Gated):
    def forward(self, x):
        return self.a(x) if x.sum() > 0 else self.b(x)


def test_fit_records_a_users_model_when_asked():
    data = BATCHES.reshape(-1, 3)

    def fit(model, trace):
        settings = {"epochs": 3, "batch_size": 10, "seed": 0, "verbose": False, "trace": trace}
        history = model.fit(data[:, :2], data[:, 2], loss=lambda p, y: nn.mae(p, y), **settings)
        return np.append(history["loss"], cg.flatten(model)[0])

    assert_allclose(fit(Gated(), True), fit(Gated(), False), rtol=1e-9)
    with pytest.raises(TypeError, match="branch"):
        fit(Branching(), True)
