"""A compiled program keeps the promises of any program."""

import copy
import ctypes
import gc
import mmap
import pickle
import re
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import scipy.special

import chaingrad as cg
from chaingrad import nn
from chaingrad.native import drivers, function, machine, ufuncs
from tests.native.compiling import agrees, assert_alike, compiled, with_gradients


def loss(w, x):
    return np.sum(np.tanh(x @ w) ** 2)


def test_compile_gives_a_new_program_and_leaves_the_old(rng):
    w, x = rng.normal(size=(3, 2)), rng.normal(size=(5, 3))
    program = cg.trace(cg.grad(loss), w, x)
    fast = program.compile()
    assert type(fast) is type(program) and fast.source == program.source
    assert fast.runner.compute is not program.runner.compute
    assert_alike(fast.compile()(2 * w, x), program(2 * w, x))


def unaligned(x):
    moved = np.ndarray(x.shape, x.dtype, bytearray(x.nbytes + 1), 1)
    moved[...] = x
    return moved


@pytest.mark.parametrize(
    "given",
    [
        np.asfortranarray,
        lambda x: np.repeat(x, 2, 1)[:, ::2],
        lambda x: x[::-1].copy()[::-1],
        lambda x: np.frombuffer(x.tobytes()).reshape(x.shape),
        lambda x: pickle.loads(pickle.dumps(x)),
        unaligned,
        np.ndarray.tolist,
        lambda x: x.astype(int).tolist(),
        cg.Value,
    ],
)
def test_arguments_as_they_come(given):
    w, x = np.arange(6.0).reshape(3, 2) / 9, np.arange(15.0).reshape(5, 3) - 7
    program = compiled(cg.grad(loss), w, x)
    np.testing.assert_array_equal(program(w, given(x)), program(w, x))
    assert not program.redone
    with pytest.raises(ValueError, match="recorded with x of shape"):
        program(w, given(x[:4]))


def test_python_numbers_stay_weak():
    x = np.ones(3, np.float32)
    program = agrees(lambda x, rate, n: (x * rate * n, rate * n + 1, n + 1), x, 0.5, 3)
    assert program(x, 2.0, 4)[1:] == (9.0, 5) and program(x, 2.0, 4)[0].dtype == np.float32
    assert compiled(lambda x: 1 / x + x**0.5, 1.0)(0.0) == np.inf


def test_results_share_no_memory():
    fixed = np.arange(3.0)

    def f(x):
        y = x * 2
        return (
            x,
            x[::-1],
            y,
            y,
            y[1:],
            np.concatenate([y, x]),
            fixed,
            None,
            3,
            "text",
            {"a": [y.sum()]},
        )

    x, program = np.ones(3), compiled(f, np.ones(3))
    first, second = program(x), program(x + 1)
    arrays = [x, fixed, *first[:7], *second[:7]]
    assert not any(np.shares_memory(a, b) for i, a in enumerate(arrays) for b in arrays[:i])
    assert all(a.flags.writeable for a in arrays)
    np.testing.assert_equal(first, f(x))


def test_values_are_live_and_other_changes_are_compiled_anew():
    w, options = cg.Value([1.0, 2.0]), {"power": 2}
    program = cg.trace(lambda x: np.sum((w * x) ** options["power"]), np.ones(2)).compile()
    w.data[0] = 3
    assert program(np.ones(2)) == 13
    options["power"] = 3
    assert program(np.ones(2)) == 35
    assert program.runner.compute.__module__ == function.__name__


def test_the_guard_takes_over_only_where_it_is_needed():
    program = compiled(cg.grad(lambda x: np.sum(np.where(x > 0, np.sqrt(x), 0))), np.ones(2))
    assert program(np.array([4.0, 1.0])).tolist() == [0.25, 0.5] and not program.redone
    assert program(np.array([4.0, -1.0])).tolist() == [0.25, 0] and len(program.redone) == 1


def test_the_guard_for_a_gradient_that_is_a_constant():
    slopes, taken = np.array([2, np.inf]), np.array([True, False])
    program = compiled(
        cg.value_and_grad(lambda x: np.sum(np.where(taken, x * slopes, 0))), np.ones(2)
    )
    np.testing.assert_equal(program(np.ones(2)), (2, [2, 0]))


@pytest.mark.parametrize(
    "key", [np.zeros(3, bool), ([0, 1], slice(0)), slice(0), True, (False, 0), np.eye(3, 2) > 0]
)
def test_keys_that_take_nothing_and_masks(key):
    f = with_gradients(lambda x: x.at[key].set(x.sum()) + x[key].sum() + x.at[key].add(x[0, 0]))
    assert_alike(
        compiled(f, np.ones((3, 2)))(np.eye(3, 2)), cg.trace(f, np.ones((3, 2)))(np.eye(3, 2))
    )


@pytest.mark.parametrize("index", [5, -6, 2**62, -(2**63), 2**63 - 1])
@pytest.mark.parametrize(
    "f",
    [
        lambda x, i: x[i],
        lambda x, i: x.T[1:, i],
        lambda x, i: x.at[i].set(1.0),
        lambda x, i: x.at[i, 0].add(1.0),
        lambda x, i: x[(i * 1.0).astype(int)],
        cg.grad(lambda x, i: np.sum(x[i])),
    ],
)
def test_an_index_out_of_range_raises(f, index):
    x, fine = np.ones((5, 3)), np.array([0, -5, 4])
    program = compiled(f, x, fine)
    before = program(x, fine)
    with pytest.raises(IndexError, match="out of bounds"):
        program(x, np.array([0, index, 1]))
    np.testing.assert_array_equal(program(x, fine), before)


@pytest.mark.parametrize(
    "f, fine, bad",
    [
        (lambda y: nn.softmax_cross_entropy(cg.Value(np.eye(2)), y), [0, 1], [0, 2]),
        (lambda y: nn.softmax_cross_entropy(cg.Value(np.eye(2)), y), [0.0, 1.0], [0.5, np.nan]),
        (lambda p: nn.cross_entropy(p, [0]), [[0.5, 0.5]], [[0.5, 0.6]]),
        (nn.Embedding(3, 2), [0, 2], [-1, 2]),
        (lambda w: np.average(w, weights=w), [1.0, 1.0], [1.0, -1.0]),
        (lambda a: np.linalg.solve(a * 2, a[0]) + 1, np.eye(2), np.ones((2, 2))),
        (lambda n: n**n, [1, 2], [1, -2]),
    ],
)
def test_errors_are_those_of_the_numpy_program(f, fine, bad):
    program = cg.trace(f, np.array(fine))
    with pytest.raises(Exception) as expected:
        program(np.array(bad))
    with pytest.raises(expected.type, match=re.escape(str(expected.value))):
        program.compile()(np.array(bad))


def test_scipy_can_raise_from_its_loop():
    program = compiled(scipy.special.gammaln, np.ones(2))
    with scipy.special.errstate(all="raise"), pytest.raises(scipy.special.SpecialFunctionError):
        program(np.zeros(2))


def test_a_users_op_runs_between_kernels():
    kept = []
    double = cg.Op("double", lambda x: kept.append(x) or 2 * x, lambda g, out, x: 2 * g)
    program = agrees(with_gradients(lambda x: np.exp(double(x + 1).T) * x.T), np.eye(2, 3))
    kept.clear()
    program(np.zeros((2, 3)))
    program(np.ones((2, 3)))
    assert (kept[0] == 1).all() and (kept[-1] == 2).all()


def test_an_op_whose_shape_changes_is_left_to_numpy():
    positive = cg.Op("positive", lambda x: x[x > 0], None)
    program = compiled(lambda x: np.sum(positive(x * 1) * 2), np.array([1.0, -1.0, -1.0]))
    assert program(np.array([1.0, 2.0, 3.0])) == 12


@pytest.mark.skipif(sys.platform == "win32", reason="it protects pages with mprotect")
@pytest.mark.parametrize("n", [1, 3, 7, 13, 17, 33])
def test_nothing_beside_an_argument_is_touched(n, rng):
    """Each argument ends where a page that cannot be read begins."""

    def fenced(x):
        pages = mmap.mmap(-1, 2 * (size := 16 * mmap.PAGESIZE))
        fence = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(pages)) + size)
        assert ctypes.CDLL(None).mprotect(fence, ctypes.c_size_t(size), 0) == 0
        moved = np.ndarray(x.shape, x.dtype, pages, size - x.nbytes)
        moved[...] = x
        return moved

    def f(a, b, i, mask):
        return a @ b, b.T @ a.T, a.sum(0), a.max(1), a * b.T, a[i], np.where(mask, b, 0), np.exp(b)

    a, b = rng.normal(size=(2, n, n)).astype(np.float32)
    args = a, b, np.full(n, n - 1, np.int16), a[0] > 0
    assert_alike(compiled(f, *args)(*map(fenced, args)), f(*args))


def test_threads_can_share_a_program(rng):
    w, xs = rng.normal(size=(30, 20)), rng.normal(size=(400, 50, 30))
    program = compiled(cg.grad(lambda w, x: np.sum(np.cumsum(np.tanh(x @ w)))), w, xs[0])
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda x: program(w, x), xs))
    np.testing.assert_array_equal(together, [program(w, x) for x in xs])


def test_a_step_of_your_own(rng):
    def train(prepare):
        model = nn.Sequential(
            [nn.Dense(3, 8, "relu"), nn.BatchNorm(8), nn.Dropout(0.2), nn.Dense(8, 2)], seed=0
        )
        optimizer = nn.AdamW(model.parameters(), lambda t: 0.1 / (1 + t), clip_norm=1)

        def step(x, y):
            optimizer.zero_grad()
            (loss := nn.softmax_cross_entropy(model(x), y)).backward()
            optimizer.step()
            return loss

        fast = prepare(cg.trace(step, x, y))
        losses = [fast(x, y) for _ in range(9)]
        return (
            losses,
            [v.data for v in model.named_state().values()],
            model.layers[0].weight.grad,
            optimizer.steps,
        )

    x, y = rng.normal(size=(16, 3)), rng.integers(2, size=16)
    assert_alike(train(lambda program: program.compile()), train(lambda program: program), 1e5)


def test_a_long_program_of_scalars_and_one_past_the_limit(monkeypatch):
    def f(k):
        x = 1.0
        for i in range(150):
            x = x - 1e-3 * i * k * np.sin(x)
        return x

    agrees(cg.value_and_grad(f), 0.7)
    monkeypatch.setattr(function, "MOST_STEPS", 100)
    monkeypatch.setattr(machine, "Code", None)
    assert cg.trace(f, 0.7).compile()(0.5) == pytest.approx(f(0.5))


@pytest.mark.parametrize("prepare", [lambda p: p, lambda p: p.compile()], ids=["NumPy", "compiled"])
def test_a_program_pickles_as_its_function_and_examples(prepare, rng):
    w, x = rng.normal(size=(3, 2)), rng.normal(size=(5, 3))
    program = prepare(cg.trace(loss, w, x))
    for other in (pickle.loads(pickle.dumps(program)), copy.deepcopy(program)):
        assert other(2 * w, x) == program(2 * w, x)
        assert other.runner.compute.__module__ == program.runner.compute.__module__


def test_the_code_is_freed_with_its_program(monkeypatch):
    made, original = [], machine.Code

    def remembered(*args):
        made.append(weakref.ref(code := original(*args)))
        return code

    monkeypatch.setattr(machine, "Code", remembered)
    program = cg.trace(np.sin, np.ones(2)).compile()
    result = program(np.zeros(2))
    assert made[0]() is not None
    del program
    gc.collect()
    assert made[0]() is None and result.tolist() == [0, 0]


@pytest.mark.parametrize(
    "absence",
    [
        "sys.modules['llvmlite'] = None",
        "import llvmlite.binding as b; b.llvm_version_info = (14, 0, 6)",
    ],
    ids=["missing", "old"],
)
def test_without_llvmlite_fit_works_and_compile_says_what_to_install(absence):
    script = f"""import sys; {absence}
import chaingrad as cg
assert "chaingrad.native" not in sys.modules
print(len(cg.nn.MLP([1, 1]).fit(range(64), range(64), loss="mse", epochs=90, batch_size=1, verbose=False)["loss"]))
cg.trace(abs, 1.0).compile()"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ran.stdout == "90\n" and "During handling" not in ran.stderr
    assert ran.stderr.endswith(": pip install 'chaingrad[native]'\n")


def fields_in_header(file, struct):
    """The names of a C struct's fields, each with whether it is a pointer or an int."""
    text = re.sub(r"/\*.*?\*/", "", Path(np.get_include(), "numpy", file).read_text(), flags=re.S)
    body = text[text.index(struct) :].partition("PyObject_HEAD")[2]
    body = re.sub("#endif|_NPY_OPAQUE_FIRST_FIELD", "", body)  # NumPy 2.6 has these around the head
    for line in body.split(";"):
        for name in line.split(","):
            yield re.findall(r"\w+", name)[-1], "pointer" if "*" in name else line.split()[0]


@pytest.mark.parametrize(
    "layout, file, struct",
    [
        (ufuncs.Ufunc, "ufuncobject.h", "struct _tagPyUFuncObject {"),
        (drivers.ArrayFields, "ndarraytypes.h", "struct tagPyArrayObject_fields {"),
    ],
)
def test_layouts_are_those_of_numpys_headers(layout, file, struct):
    own = [(name, "int" if kind is ctypes.c_int else "pointer") for name, kind in layout._fields_]
    own = [field for field in own if field[0] not in ("head", "type")]
    assert own == [field for field, _ in zip(fields_in_header(file, struct), own)]


def test_layouts_read_what_python_sees():
    fields, x = ufuncs.Ufunc.from_address(id(np.arctan2)), np.ones((2, 3))
    assert (fields.nin, fields.nout, fields.nargs) == (2, 1, 3)
    seen = drivers.ArrayFields.from_address(id(x))
    assert (seen.type, seen.data, seen.nd, seen.descr) == (
        id(np.ndarray),
        x.ctypes.data,
        2,
        id(x.dtype),
    )
    for array, is_plain in ((x, True), (x.T, False), (unaligned(x), False)):
        flags = drivers.ArrayFields.from_address(id(array)).flags & drivers.CONTIGUOUS_AND_ALIGNED
        assert (flags == drivers.CONTIGUOUS_AND_ALIGNED) == is_plain
    for ufunc in (np.exp, np.log, np.tanh, np.cosh, np.sin, np.log1p, np.power, np.matmul):
        assert all(ufuncs.InnerLoop(ufunc, [np.dtype(c)] * ufunc.nargs) for c in "fd"), ufunc
