"""How well the checker marks course code with one mistake planted in it."""

import statistics
import tempfile
import time
from collections import defaultdict

from benchmarks.measuring import duration, print_table
from tests.verify import planting


def main() -> None:
    marks, seconds = defaultdict(list), []
    with tempfile.TemporaryDirectory() as folder:
        for mistake in planting.mistakes():
            start = time.perf_counter()
            if mark := planting.mark(mistake, folder):
                seconds.append(time.perf_counter() - start)
                marks[mistake.kind].append(mark)
    marks["all"] = [mark for each in marks.values() for mark in each]
    rows = [
        [
            kind,
            str(len(each)),
            f"{statistics.mean(mark.verdicts_are_right for mark in each):.0%}",
            f"{statistics.mean(mark.cause == 'right' for mark in each):.0%}",
            f"{statistics.mean(mark.line == 'right' for mark in each):.0%}",
            str(sum("wrong" in (mark.cause, mark.line) for mark in each)),
        ]
        for kind, each in marks.items()
    ]
    titles = ["edit", "cases", "verdicts right", "cause named", "placed", "a wrong cause or line"]
    print_table("Marking coursework", titles, rows)
    print(
        f"A check takes {duration(statistics.median(seconds))}, at most {duration(max(seconds))}."
    )
