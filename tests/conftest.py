import os
from pathlib import Path

import pytest

import bayesactor as ba

os.environ.setdefault(
    "BAYESACTOR_CACHE", str(Path(__file__).parents[1] / ".pytest_cache" / "programs")
)
TRUTH = {"sigma[condition=clear]": 0.1, "sigma[condition=dim]": 0.25, "sigma_0": 0.35, "beta": 0.8}


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "data").is_dir():
        assert not os.environ.get("CI"), "CI needs the folder ../shared"
        pytest.skip("needs ../shared")
    return folder


@pytest.fixture(scope="session")
def one_subject():
    values = {
        "sigma": 0.2,
        "sigma_0": 0.35,
        "mu_0": 2.2,
        "sigma_r": 0.12,
        "beta": 0.85,
        "lapse": 0.02,
    }
    return ba.simulate("quadratic+linear", stimuli=[1, 1.5, 2, 3, 4], repeats=24, values=values)


@pytest.fixture(scope="session")
def study():
    return ba.simulate(
        "quadratic+linear",
        stimuli=[1, 1.5, 2, 3, 4],
        repeats=12,
        subjects=8,
        within={"condition": ["clear", "dim"]},
        values=TRUTH,
        spread={"sigma": 0.2, "sigma_0": 0.2, "beta": 0.3},
    )


@pytest.fixture(scope="session")
def study_fit(study):
    return ba.fit(study, "quadratic+linear", vary="sigma", ess=700)  # for sound errors in the tails
