"""`bayesactor train`."""

from typing import Annotated, Any

import typer

from bayesactor.cli.options import SEED, File, Quiet, option, with_options
from bayesactor.report.folder import check_writable

_OPTIONS = {
    "method": option(
        str | None,
        "Learn from solved examples (the default), or from the expected cost.",
        "examples|cost",
    ),
    "steps": option(int | None, "Of training. Default: 150.", "N"),
}


@with_options(_OPTIONS, SEED)
def train(
    cost: Annotated[str, typer.Option(metavar="FILE.py:NAME", help="Your own cost.")],
    out: File,
    quiet: Quiet = False,
    **options: Any,
) -> None:
    """Train a network that finds the best action for your own cost."""
    check_writable(out.parent)
    from bayesactor.training.train import train as train_network

    network = train_network(cost, quiet=quiet, **options)
    network.save(out)
    error = network.record["error"]
    print(
        f"On {error['draws']:,} held-out cases the action is off by {error['mean']:.4%} on average"
        f" and {error['p99']:.3%} at the 99th percentile. The network alone, before Newton's"
        f" method polishes it, is off by {error['network_alone']['mean']:.3%} on average.\n"
        f"Fits on this machine now use it. Elsewhere, add --network {out}."
    )
