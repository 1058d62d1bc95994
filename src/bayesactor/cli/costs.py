"""`bayesactor costs`."""

from bayesactor.parameters.catalogue import PARAMETERS
from bayesactor.parameters.costs import COSTS
from bayesactor.parameters.parts import BUILT_IN


def costs() -> None:
    """List the costs, their formulas and their parameters."""
    print("r is the response, s the stimulus, and e = (r − s)/scale.\n")
    for cost in COSTS.values():
        names = ", ".join(parameter.name for parameter in cost.own_parameters) or "none"
        print(f"{cost.name:32}{cost.formula}\n{'':32}parameters: {names}")
    print("\nEvery actor also has sigma, sigma_0, mu_0, sigma_r and lapse.\n")
    for parameter in PARAMETERS.values():
        print(f"{parameter.name:11}{parameter.meaning}; {parameter.allowed}")
    print("\nOther parts, beside --learning and --cues:\n")
    for part in BUILT_IN.values():
        print(f"{f'--{part.kind} {part.name}':21}{part.meaning}")
        for parameter in part.parameters:
            print(f"{'':23}{parameter.name}: {parameter.meaning}; {parameter.allowed}")
