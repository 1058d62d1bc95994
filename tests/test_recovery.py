import subprocess
import sys
import threading
import time

import distributed
import numpy as np
import pandas as pd
from helpers import run

import bayesactor as ba
from bayesactor.analysis import replicates

DESIGN = {"stimuli": [1, 2, 4], "repeats": 10, "fix": {"sigma": 0.1, "sigma_0": 0.35, "lapse": 0}}


def test_a_right_likelihood_is_calibrated_and_a_wrong_one_is_not(monkeypatch):
    right = ba.recover("quadratic", datasets=40, **DESIGN)
    assert right.failed == 0 and right.table["calibrated"].all()
    assert right.table.set_index("parameter").loc["sigma_r", "correlation"] > 0.9
    real = replicates.simulate_rows
    monkeypatch.setattr(replicates, "simulate_rows", lambda *a, **k: 1.05 * real(*a, **k))
    assert not ba.recover("quadratic", datasets=40, **DESIGN).table["calibrated"].all()


def test_a_run_resumes_and_counts_its_failures(tmp_path, monkeypatch):
    first = ba.recover("quadratic", datasets=2, values={"sigma_r": 0.2}, out=tmp_path, **DESIGN)
    assert first.estimates.query("parameter == 'sigma_r'")["truth"].tolist() == [0.2, 0.2]
    monkeypatch.setattr(replicates, "sample", lambda *_: 1 / 0)
    more = ba.recover("quadratic", datasets=3, values={"sigma_r": 0.2}, out=tmp_path, **DESIGN)
    assert more.failed == 1 and more.estimates.equals(first.estimates)
    assert (
        ba.recover("quadratic", datasets=2, values={"sigma_r": 0.3}, out=tmp_path, **DESIGN).failed
        == 2
    )


def test_the_command_recovers_a_saved_fit_and_its_cost(one_subject, tmp_path):
    ba.fit(one_subject, "quadratic", fix=DESIGN["fix"]).save(tmp_path / "fit.nc")
    done = run(
        "recover",
        "--like",
        "fit.nc",
        "--datasets",
        2,
        "--rivals",
        "absolute",
        "--out",
        "out",
        cwd=tmp_path,
    )
    assert done.returncode == 0, done.stderr
    confusion = pd.read_csv(tmp_path / "out/confusion.csv")
    assert (confusion["quadratic"] + confusion["absolute"]).tolist() == [2, 2]
    assert (tmp_path / "out/report.html").exists()


def test_a_larger_design_has_more_power_and_precision():
    table = ba.plan(
        {
            "cost": "quadratic",
            "contrast": "sigma_r ~ condition",
            "datasets": 8,
            "vary": ["sigma_r"],
            "within": {"condition": ["a", "b"]},
            "values": {"sigma_r[condition=a]": 0.15, "sigma_r[condition=b]": 0.22},
            "designs": {"small": {"repeats": 2}, "large": {"repeats": 60}},
        }
        | {name: DESIGN[name] for name in ("stimuli", "fix")}
    ).set_index("design")
    assert table.loc["small", "power"] < 0.5 < table.loc["large", "power"]
    assert table["false_positives"].max() <= 0.25
    assert table.loc["large", "width_sigma_r"] < table.loc["small", "width_sigma_r"] / 3


def test_a_cluster_that_loses_a_worker_gives_the_local_result(tmp_path):
    scheduler = distributed.LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address=None, processes=True
    )
    command = [
        sys.executable,
        "-m",
        "dask",
        "worker",
        scheduler.scheduler_address,
        "--host",
        "127.0.0.1",
    ]
    workers = [
        subprocess.Popen([*command, "--nthreads", "1", "--no-nanny", "--no-dashboard"])
        for _ in range(2)
    ]
    finished_at_kill = []

    def kill_one_midway():
        while (
            not (count := len(list(tmp_path.glob("datasets/*.json")))) and workers[0].poll() is None
        ):
            time.sleep(0.02)
        workers[0].kill()
        finished_at_kill.append(count)

    try:
        with distributed.Client(scheduler) as client:
            client.wait_for_workers(2, timeout=120)
            threading.Thread(target=kill_one_midway).start()
            remote = ba.recover(
                "quadratic",
                datasets=8,
                out=tmp_path,
                scheduler=scheduler.scheduler_address,
                **DESIGN,
            )
            trials = ba.simulate("quadratic", stimuli=[1, 2, 4], repeats=10, subjects=2)
            options = {"pooling": "none", "fix": DESIGN["fix"]}
            each, ranked = (
                ba.fit(trials, "quadratic", client=client, **options),
                ba.compare(trials[:30], "quadratic", client=client),
            )
    finally:
        for worker in workers:
            worker.kill()
        scheduler.close()
    assert 0 < finished_at_kill[0] < 8
    pd.testing.assert_frame_equal(
        remote.estimates, ba.recover("quadratic", datasets=8, **DESIGN).estimates
    )
    pd.testing.assert_frame_equal(each.summary(), ba.fit(trials, "quadratic", **options).summary())
    assert np.array_equal(ranked.table["elpd"], ba.compare(trials[:30], "quadratic").table["elpd"])
