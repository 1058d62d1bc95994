"""Seconds to a trustworthy fit of each model: `python benchmarks/models.py TABLE COST...`.

A cost may have parts, as in `power+linear/learning`. Time spent compiling is shown apart.
"""

import sys
import time

import bayesactor as ba
from bayesactor import compiled


def timing(compile_, spans):
    def timed(*arguments):
        started = time.perf_counter()
        program = compile_(*arguments)
        spans.append((started, time.perf_counter()))
        return program

    return timed


def covered(spans, until):
    """The time before `until` in which at least one span was under way."""
    total = reached = 0
    for start, end in sorted(spans):
        total += max(0, min(end, until) - max(start, reached))
        reached = max(reached, end)
    return total


if __name__ == "__main__":
    spans, first = [], None
    compiled._compile = timing(compiled._compile, spans)
    trials = ba.read_trials(sys.argv[1])
    for cost in sys.argv[2:]:
        spans.clear()
        started, record = time.perf_counter(), ba.fit(trials, cost, quiet=True).diagnostics
        compiling = covered(spans, started + record["seconds"])
        seconds = record["seconds"] - compiling
        first = first or seconds
        verdict = "; ".join(record["problems"]) or "trustworthy"
        print(
            f"{cost:34}{seconds:6.0f} s {seconds / first:5.1f}×",
            f"+{compiling:3.0f} s compiling  {verdict}",
            flush=True,
        )
