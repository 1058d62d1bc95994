"""`bayesactor simulate`."""

from typing import Any

from bayesactor.cli.options import (
    DESIGN,
    PARTS,
    SCALE,
    SEED,
    CostName,
    File,
    design_keywords,
    with_options,
)
from bayesactor.files import replacing
from bayesactor.parameters.costs import DEFAULT_COST, find_cost
from bayesactor.report.folder import write_table


@with_options(DESIGN, PARTS, SCALE, SEED)
def simulate(out: File, cost: CostName = DEFAULT_COST, **options: Any) -> None:
    """Write a table of simulated trials, with the true parameters beside them."""
    found, keywords = find_cost(cost), design_keywords(options)
    from bayesactor.analysis import synthetic

    trials = synthetic.simulate(found, **keywords)
    with replacing(out) as draft:
        write_table(trials, draft)
    print(f"Wrote {len(trials):,} simulated trials to {out}.")
    if zeros := int((trials["response"] == 0).sum()):
        print(f"In {zeros} of them the actor gave up. Fit them with --zeros gave-up.")
