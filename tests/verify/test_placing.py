"""Finding the wrong line, by running edited copies of a derivation's source."""

import importlib.util
import textwrap

import numpy as np
import pytest

import chaingrad as cg
from tests.verify.coursework import sigmoid


def module(source, folder):
    path = folder / "homework.py"
    path.write_text("import numpy as np\n" + textwrap.dedent(source), "utf-8")
    specification = importlib.util.spec_from_file_location("homework", path)
    specification.loader.exec_module(loaded := importlib.util.module_from_spec(specification))
    return loaded


@pytest.mark.parametrize("update", ["W2 -= 0.1 * dW2", "W2 = W2 - 0.1 * dW2", "W2[:] -= 0.1 * dW2"])
def test_an_argument_that_is_changed_before_it_is_read(update, tmp_path, rng):
    source = f"""
        def hand(W1, W2, x):
            h = np.tanh(x @ W1)
            dW2 = h.T @ (h @ W2)
            delta = h @ W2
            {update}
            return x.T @ (delta @ W2.T * (1 - h**2)), dW2
    """
    args = rng.normal(size=(3, 4)), rng.normal(size=(4, 2)), rng.normal(size=(5, 3))
    report = cg.check_gradient(
        lambda W1, W2, x: np.sum((np.tanh(x @ W1) @ W2) ** 2) / 2,
        module(source, tmp_path).hand,
        *args,
    )
    assert report["W2"] and report["W1"].summary == "changes W2 before reading it"
    assert report["W1"].lines[0][1] == 7


def test_edited_copies_disturb_nothing(tmp_path, capsys):
    homework = module(
        """
        SCALE, CALLS = np.array([1.0, 2.0, 3.0]), []
        def hand(x):
            print("called")
            CALLS.append(1)
            g, step = x * 1.0, 1.0
            while step > 0.3:
                step = step * 0.5
            g *= np.cos(x)
            return g * step + SCALE
        """,
        tmp_path,
    )
    assert not cg.check_gradient(lambda x: np.sum(np.exp(x)), homework.hand, [0.1, 0.2, 0.3])
    assert homework.SCALE.tolist() == [1, 2, 3]
    assert capsys.readouterr().out.count("called") == len(homework.CALLS) < 30


def test_without_source_there_is_a_cause_but_no_line(rng):
    hand = eval("lambda W, X: X.T @ (sigmoid(sigmoid(X @ W)) * (1 - sigmoid(sigmoid(X @ W))))")
    report = cg.check_gradient(
        lambda W, X: np.sum(sigmoid(X @ W)), hand, *rng.normal(size=(2, 3, 3))
    )
    assert (report["W"].cause, report["W"].lines) == ("wrong_argument", ())


def test_a_file_that_has_changed_since_it_was_loaded_is_not_quoted(tmp_path):
    homework = module("def hand(x):\n    return 3 * x", tmp_path)
    (tmp_path / "homework.py").write_text("import numpy as np\ndef hand(x):\n    return 50 * x")
    assert cg.check_gradient(lambda x: x @ x, homework.hand, [1.0, 2.0])["x"].lines == ()
