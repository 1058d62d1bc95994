import numpy as np
import pandas as pd
import pytest

import bayesactor as ba
from bayesactor import limits
from bayesactor.inference.request import study_from
from bayesactor.trials.grid import Grid, find_grid

CLEAN = "subject,stimulus,response\n007,1.5,1.25\n007,2,2.5\n010,3,2.75\n"
SAVED = {
    "semicolons": CLEAN.replace(",", ";").replace(".", ","),
    "tabs and CRLF": CLEAN.replace(",", "\t").replace("\n", "\r\n"),
    "byte-order mark": "\ufeff" + CLEAN,
    "title and empty rows": "Experiment 1, response times\n\n"
    + CLEAN.replace("\n010", "\n,,\n\n010"),
    "padded header": CLEAN.replace("subject,stimulus,response", " Subject , STIMULUS,Response "),
    "R": '"","subject","stimulus","response"\n"1","007",1.5,1.25\n'
    '"2","007",2,2.5\n"3","010",3,2.75\n',
    "PsychoPy": CLEAN.replace("\n", ",\n").replace("response,\n", "response,\n007,,,\n"),
    "total row": CLEAN + "Total,6.5,6.5\n",
    "missing marks": CLEAN + "010,NA,1\n010,1,NaN\n010,1,Inf\n",
}


def read(tmp_path, text, **options):
    (tmp_path / "t.csv").write_text(text, encoding="utf-8", newline="")
    return ba.read_trials(tmp_path / "t.csv", **options)


def assert_clean(trials):
    rows = trials.used[["subject", "stimulus", "response"]].to_numpy().tolist()
    assert rows == [["007", 1.5, 1.25], ["007", 2, 2.5], ["010", 3, 2.75]]


@pytest.mark.parametrize("kind", SAVED)
def test_text_files_as_people_save_them(tmp_path, kind):
    assert_clean(read(tmp_path, SAVED[kind]))


def test_excel_parquet_and_many_files(tmp_path):
    table = read(tmp_path, CLEAN).used[["subject", "stimulus", "response"]]
    table.to_excel(tmp_path / "t.xlsx", startrow=2)
    table.to_parquet(tmp_path / "t.parquet")
    for name, rows in table.groupby("subject"):
        rows.drop(columns="subject").to_csv(tmp_path / f"{name}.csv", index=False)
    for source in ("t.xlsx", "t.parquet"):
        assert_clean(ba.read_trials(tmp_path / source))
    assert_clean(ba.read_trials([tmp_path / "007.csv", tmp_path / "010.csv"]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "id,target,response\n1,2,3\n",
            'no column "stimulus". Its columns are: id, target, response',
        ),
        (CLEAN + "010,3,slow\n", 'row 5, column "response": "slow" is not a number'),
        (CLEAN + "010,3,2,5\n", "row 5 has 4 cells"),
        (CLEAN + ",3,2\n", 'row 5: the column "subject" is empty'),
        ("stimulus;response\n950;1.020\n", "decimal mark or a thousands separator"),
        ("stimulus,response\n1,-2\n0,1\n", "no usable row"),
        ("stimulus,response,Response \n1,2,3\n".replace("response,", "RESPONSE,"), "2 columns"),
        ("", "is empty"),
    ],
)
def test_bad_files_name_the_cause(tmp_path, text, message):
    with pytest.raises(ba.InputError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize("slip", ["DIM", "dim.", "ｄｉｍ", "dim\0"])
def test_a_misspelt_level_is_not_taken_for_another(slip):
    table = pd.DataFrame({"stimulus": 1.0, "response": [1.1, 0.9], "condition": ["dim", slip]})
    with pytest.raises(ba.InputError, match=r"row 2, column .condition.: .* looks like 'dim'"):
        ba.read_trials(table)


def test_both_ways_of_writing_an_accent_are_one_label():
    table = pd.DataFrame({"stimulus": 1.0, "response": [1.1, 0.9], "subject": ["Zoë", "Zoe\u0308"]})
    assert ba.read_trials(table).subjects == ["Zoë"]


def test_the_decimal_mark_can_be_named(tmp_path):
    assert read(tmp_path, "stimulus;response\n950;1.020\n", decimal=",").used[
        "response"
    ].tolist() == [1020]


def test_rows_are_set_aside_with_their_number_and_reason(tmp_path):
    found = read(tmp_path, CLEAN + "\n010,0,1\n010,1,\n010,1,-1\n").exclusions
    assert found[["row", "reason"]].to_numpy().tolist() == [
        [6, "stimulus is 0"],
        [7, "response is missing"],
        [8, "response is negative"],
    ]


def test_where_selects_without_evaluating(study):
    chosen = ba.read_trials(study, where=["trial>100", "condition!=dim"]).used
    assert len(chosen) == ((study["trial"] > 100) & (study["condition"] == "clear")).sum()
    for where, message in [
        ("trial>len('a')", "needs numbers"),
        ("condition=Dim", "no row has"),
        ("trial", "not a comparison"),
    ]:
        with pytest.raises(ba.InputError, match=message):
            ba.read_trials(study, where=where)


def test_a_few_zeros_are_set_aside_and_many_need_a_choice(one_subject):
    def with_zeros(count):
        return one_subject.assign(response=one_subject["response"] * (np.arange(120) >= count))

    assert len(study_from(with_zeros(6), "quadratic", {}).trials.exclusions) == 6
    with pytest.raises(ba.InputError, match="--zeros gave-up"):
        study_from(with_zeros(7), "quadratic", {})
    assert len(study_from(with_zeros(40), "quadratic", {"zeros": "gave-up"}).trials.used) == 120
    assert "timed out" in " ".join(
        study_from(with_zeros(40), "quadratic", {"zeros": "set-aside"}).notices()
    )


def test_grids_are_found_and_have_edges_midway():
    grid = find_grid(np.tile([1, 1.5, 2, 3, 4], 5), None)
    assert np.array(grid.edges(np.array([1, 2, 4]))).T.tolist() == [
        [0.75, 1.25],
        [1.75, 2.5],
        [3.5, 4.5],
    ]
    assert find_grid(np.random.default_rng(0).normal(900, 90, 5000).round(), None) == Grid()
    assert find_grid(np.tile([1.0, 2], 5), "exact") == Grid()


def test_responses_without_noise_get_a_message(one_subject):
    for response in (2.0, one_subject["stimulus"]):
        with pytest.raises(ba.InputError, match="--resolution"):
            ba.fit(one_subject.assign(response=response), resolution="exact")


def test_input_past_a_limit_is_refused():
    table = pd.DataFrame({"subject": range(limits.MAX_SUBJECTS + 1), "stimulus": 1, "response": 1})
    with pytest.raises(ba.InputError, match="more than 2,000 subjects"):
        ba.read_trials(table)
