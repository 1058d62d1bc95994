"""`bayesactor solvability`."""

from typing import Any

from bayesactor.cli.options import PRIORS, SEED, CostName, Folder, with_options
from bayesactor.parameters.costs import DEFAULT_COST
from bayesactor.report.folder import check_writable, drafting, write_table


@with_options(PRIORS, SEED)
def solvability(
    out: Folder, cost: CostName = DEFAULT_COST, draws: int = 20_000, **options: Any
) -> None:
    """Show where, under the priors, an actor gives up."""
    check_writable(out)
    from bayesactor.analysis.solvability import solvability as analyse
    from bayesactor.plot import solvability as draw
    from bayesactor.report.tables import as_text

    found = analyse(cost, draws=draws, **options)
    with drafting(out, ["solvability.png", "solvability.csv"]) as draft:
        draw(found).savefig(draft / "solvability.png", dpi=150)
        write_table(found.table, draft / "solvability.csv")
    print(
        f"{found.share:.1%} of {draws:,} actors give up. By fifths of each prior, from"
        f" low to high:\n"
    )
    shares = found.table.pivot(index="parameter", columns="fifth", values="gave_up")
    print(as_text(shares.map("{:.1%}".format).reset_index()))
