import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from helpers import run

import bayesactor as ba
from bayesactor.parameters.costs import COSTS
from bayesactor.report import folder


def test_simulate_fit_and_load_in_a_new_process(tmp_path):
    design = ("--cost", "quadratic", "--stimuli", "1,2,3", "--repeats", 40, "--set", "sigma_r=0.2")
    assert run("simulate", *design, "--out", "t.csv", cwd=tmp_path).returncode == 0
    with (tmp_path / "t.csv").open("a") as file:
        file.write("s01,2,,121\n")
    done = run("fit", "t.csv", "--cost", "quadratic", "--out", "out", "--no-report", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "trustworthy" in done.stdout and "1 of 121 rows are set aside" in done.stderr
    record = json.loads((tmp_path / "out/diagnostics.json").read_text())
    assert (record["trustworthy"], record["trials_used"], record["trials_set_aside"]) == (
        True,
        120,
        1,
    )
    assert pd.read_csv(tmp_path / "out/exclusions.csv")["row"].tolist() == [122]
    written = pd.read_csv(tmp_path / "out/summary.csv")
    assert list(written)[:3] == ["parameter", "subject", "condition"]
    assert written["median"].tolist() == pytest.approx(
        ba.load(tmp_path / "out/fit.nc").summary()["median"].tolist()
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--stimulus", "target"], 'no column "target"'),
        (["--cost", "quadratc"], 'Did you mean "quadratic"'),
        (["--fix", "gamma=2"], 'no parameter "gamma"'),
        (["--fix", "beta=1.5"], "at most 1"),
        (["--prior", "sigma=Halfnormol(1)"], "HalfNormal"),
        (["--response", "millis"], "different units"),
        (
            ["--stimulus", "millis", "--response", "millis2", "--priors", "thesis"],
            "thesis's priors suit",
        ),
        (["--vary", "sigma:mood"], 'no column "mood"'),
        (["--out", "t.csv/out"], "Cannot write"),
    ],
)
def test_bad_input_gets_status_2_before_jax_loads(tmp_path, one_subject, options, message):
    one_subject.assign(
        millis=1000 * one_subject["response"], millis2=990 * one_subject["response"]
    ).to_csv(tmp_path / "t.csv")
    without_jax = "import sys; sys.modules['jax'] = None; from bayesactor.cli import main; main()"
    command = [sys.executable, "-c", without_jax, "fit", "t.csv", "--out", "out", *options]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr and "Traceback" not in done.stderr
    assert list(tmp_path.iterdir()) == [tmp_path / "t.csv"]


def test_an_untrustworthy_fit_is_written_with_status_3(tmp_path, study):
    study.to_csv(tmp_path / "t.csv")
    options = (
        "--cost",
        "quadratic+linear",
        "--vary",
        "sigma",
        "--max-draws",
        20,
        "--no-report",
        "--rope",
        "sigma=0.9,1.1",
    )
    done = run("fit", "t.csv", "--out", "out", *options, cwd=tmp_path)
    assert done.returncode == 3 and "Not trustworthy" in done.stdout
    assert pd.read_csv(tmp_path / "out/contrasts.csv")["p_within"][0] < 0.05


@pytest.mark.parametrize("fault", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_an_earlier_result_survives_a_failed_write(tmp_path, study_fit, monkeypatch, fault):
    folder.write_fit(study_fit, tmp_path, study_fit.contrast())
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}

    def fail(*_):
        raise fault

    with monkeypatch.context() as patch:
        patch.setattr(folder, "write_json", fail)
        with pytest.raises((ba.InputError, KeyboardInterrupt)):
            folder.write_fit(study_fit, tmp_path, None)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before
    folder.write_fit(study_fit, tmp_path, None)
    assert not (tmp_path / "contrasts.csv").exists()


def test_two_runs_at_once_leave_one_whole_result(tmp_path, one_subject):
    one_subject.to_csv(tmp_path / "t.csv")

    def fit(seed):
        options = ("--cost", "quadratic", "--no-report", "--seed", seed)
        return run("fit", "t.csv", "--out", "out", *options, cwd=tmp_path).returncode

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(fit, (1, 2))) == [0, 0]
    saved = ba.load(tmp_path / "out/fit.nc")
    assert json.loads((tmp_path / "out/diagnostics.json").read_text()) == saved.diagnostics
    written = pd.read_csv(tmp_path / "out/summary.csv")["mean"].to_numpy()
    assert written == pytest.approx(saved.summary()["mean"], rel=1e-6)


def test_a_damaged_or_unwritable_cache_changes_nothing(tmp_path, monkeypatch):
    def simulate(cache):
        monkeypatch.setenv("BAYESACTOR_CACHE", str(cache))
        assert (
            run(
                "simulate", "--stimuli", "1,2", "--repeats", 3, "--out", tmp_path / "t.csv"
            ).returncode
            == 0
        )
        return (tmp_path / "t.csv").read_text()

    first = simulate(tmp_path / "cache")
    (program,) = (tmp_path / "cache/programs").iterdir()
    program.write_bytes(program.read_bytes()[:-100])
    assert simulate(tmp_path / "cache") == simulate(tmp_path / "t.csv" / "cache") == first


def test_costs_lists_them_all():
    assert {line.split()[0] for line in run("costs").stdout.splitlines() if line} >= set(COSTS)


def test_check_shows_what_was_read(tmp_path, study):
    study.assign(response=study["response"].mask(study.index == 4)).to_csv(tmp_path / "t.csv")
    shown = run("check", tmp_path / "t.csv").stdout
    assert "959 usable trials of 8 subjects" in shown and "response is missing" in shown


def test_importing_leaves_the_settings_of_jax_alone():
    program = (
        "import jax, bayesactor as ba; before = dict(jax.config.values);"
        "ba.Actor('quadratic', sigma=.1, sigma_0=.2, mu_0=1, sigma_r=.1).action(1);"
        "assert dict(jax.config.values) == before and jax.numpy.ones(1).dtype == 'float32'"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
