import os
import shutil

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from playwright.sync_api import sync_playwright

import bayesactor as ba
from bayesactor.report import folder, page

HOSTILE = {"s01": "<script>alert(1)</script>", "s02": "$x_1$", "s03": "=1+1", "s04": r"$\oops$"}
FIGURES = sorted(set(ba.plot.__all__) - {"comparison", "recovery", "solvability", "tasks"})


@pytest.fixture(scope="module")
def hostile_fit(study):
    return ba.fit(study.replace({"subject": HOSTILE}), "quadratic+linear", vary="sigma")


def test_the_page_in_a_browser(hostile_fit, tmp_path):
    if not shutil.which("chromium"):
        assert not os.environ.get("CI"), "CI needs chromium"
        pytest.skip("needs chromium")
    ba.write_report(hostile_fit, tmp_path / "report.html")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for width in (1280, 390):
            tab, events = browser.new_page(viewport={"width": width, "height": 800}), []
            for kind in ("console", "pageerror", "dialog", "request"):
                tab.on(
                    kind, lambda event, events=events: events.append(getattr(event, "url", event))
                )
            tab.goto((tmp_path / "report.html").as_uri())
            assert events == [(tmp_path / "report.html").as_uri()]
            assert tab.evaluate("document.documentElement.scrollWidth") <= width
            assert (
                tab.evaluate(
                    "[...document.images].filter(image => image.naturalWidth > 300).length"
                )
                > 35
            )
            assert all(f"Subject {name}" in tab.inner_text("body") for name in HOSTILE.values())


def test_labels_stay_text_in_figures_and_tables(hostile_fit, tmp_path):
    ba.plot.subjects(hostile_fit, parameter="sigma").savefig(tmp_path / "figure.svg")
    folder.write_fit(hostile_fit, tmp_path, None)
    assert {"'=1+1", "$x_1$"} <= set(pd.read_csv(tmp_path / "summary.csv")["subject"])


@pytest.mark.parametrize("name", FIGURES)
def test_every_figure_draws_into_given_axes(study_fit, name):
    axes = Figure().subplots()
    assert getattr(ba.plot, name)(study_fit, ax=axes, by="condition") is axes.figure
    assert axes.has_data() and axes.get_xlabel()


def test_figures_are_saved_and_fits_set_side_by_side(study_fit, hostile_fit, tmp_path):
    page.save_figure(study_fit, "pit", None, tmp_path / "pit.pdf")
    assert (tmp_path / "pit.pdf").read_bytes().startswith(b"%PDF")
    ba.write_report({"throwing": study_fit, "timing": hostile_fit}, tmp_path / "both.html")
    assert ">timing</h2>" in (tmp_path / "both.html").read_text("utf-8")


def test_a_failure_in_drawing_only_gives_a_notice(study_fit, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(ba.plot, "pit", None)
    folder.write_page(study_fit, tmp_path)
    assert "page failed" in caplog.text and not list(tmp_path.iterdir())


def test_the_checks_flag_what_the_model_cannot_describe():
    values = {"sigma": 0.08, "sigma_0": 0.4, "sigma_r": 0.08, "lapse": 0.01}
    trials = ba.simulate(
        "quadratic", stimuli=[1, 1.5, 2.2, 3.3, 5], repeats=40, subjects=8, values=values
    )
    rng, sound = np.random.default_rng(0), trials.copy()
    faults = {
        "s01": lambda rows: rows["response"] * np.exp(0.25 * rows["trial"] / 200),
        "s02": lambda rows: rows["response"] * rng.choice([0.8, 1.25], 200),
        "s03": lambda rows: rows["stimulus"] + rng.normal(0, 0.25, 200),
    }
    for subject, fault in faults.items():
        trials.loc[trials["subject"] == subject, "response"] = fault(
            trials[trials["subject"] == subject]
        )
    found = ba.fit(trials, "quadratic").diagnostics
    assert not found["describes_data"]
    for subject, word in zip(faults, ("drift", "modes", "spread changes"), strict=True):
        assert word in " ".join(found["misfit_subjects"][subject])
    assert ba.fit(sound, "quadratic").diagnostics["describes_data"]


def test_measurements_cover_and_track_the_truth(study_fit):
    found = study_fit.measurements()
    covered = found["true_measurement"].between(found["low"], found["high"]).mean()
    assert abs(covered - 0.95) < 3 * np.sqrt(0.95 * 0.05 / len(found))
    truth, inferred = (
        np.log(found[name] / found["stimulus"]) for name in ("true_measurement", "measurement")
    )
    # Given the true parameters, the senses' share of the noise sets the correlation.
    sensory = (
        found["true_sigma"]
        * found["true_sigma_0"] ** 2
        / (found["true_sigma_0"] ** 2 + found["true_sigma"] ** 2)
    )
    explained = (
        found["true_sigma"] ** 2
        * sensory**2
        / (sensory**2 + found["true_sigma_r"] ** 2)
        * (1 - found["true_lapse"])
    )
    assert (
        np.corrcoef(truth, inferred)[0, 1]
        > np.sqrt(explained.mean() / (found["true_sigma"] ** 2).mean()) - 0.04
    )
