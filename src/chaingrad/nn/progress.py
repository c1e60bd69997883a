"""A progress bar at a terminal or in a notebook, and one closing line in a log."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress(
    epochs: int, verbose: bool, title: str
) -> Iterator[Callable[[dict[str, float]], None]]:
    """Yields the function to call with each epoch's figures."""
    if not verbose:
        yield lambda figures: None
        return
    from tqdm import tqdm

    class Bar(tqdm):  # type: ignore[type-arg]
        """tqdm's own lock is multiprocessing's, and making one fixes the start method."""

    Bar.set_lock(threading.RLock())
    watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    done, latest, began = 0, "", time.monotonic()
    with Bar(total=epochs, desc=title, unit="epoch", disable=not watched) as bar:

        def advance(figures: dict[str, float]) -> None:
            nonlocal done, latest
            done, latest = done + 1, ", ".join(f"{k}={v:.4g}" for k, v in figures.items())
            bar.set_postfix_str(latest, refresh=False)
            bar.update()

        yield advance
    if not watched:
        elapsed = time.monotonic() - began
        print(
            tqdm.format_meter(
                done, epochs, elapsed, prefix=title, ascii=True, unit="epoch", postfix=latest
            ),
            file=sys.stderr,
        )
