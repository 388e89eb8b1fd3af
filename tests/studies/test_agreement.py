"""Our points beside the published ones, on made-up scores."""

import pandas as pd
import pytest
from matplotlib.figure import Figure

from bagbench.config.synthetic import Synthetic
from bagbench.report.curves import draw_curves
from bagbench.scoring.synthetic_scores import summarise
from bagbench.studies.shifted_mean.agreement import far_points, medians
from bagbench.studies.shifted_mean.design import SyntheticPlan
from bagbench.studies.shifted_mean.exhibits import chapter
from bagbench.studies.shifted_mean.figures import draw_beside_published

COLUMNS = ["model", "n", "delta", "seed", "test_auroc", "budget"]
OURS = [  # with the published value, and the difference
    ("bayes", 100, 2.0, 0, 0.5, None),
    ("max_pred", 100, 2.0, 0, 0.8002, "full"),  # 0.7992, 0.001
    ("max_pred", 158, 2.0, 0, 0.8062, "full"),  # 0.8262, -0.02 exactly
    ("max_pred", 251, 2.0, 0, 0.7814, "full"),  # 0.8114, -0.03
    ("max_pred", 400, 1.0, 0, 0.6224, "full"),  # 0.5724, 0.05
    ("smap_pred", 158, 2.0, 0, 0.9065, "full"),  # 0.5065, 0.4
    ("smap_pred", 500, 2.0, 0, 0.1, "full"),
    ("transmil", 100, 2.0, 0, 0.6337, "reduced"),  # 0.5337, 0.1
    ("abmil_emb", 100, 2.0, 0, 0.5, "smoke"),
    ("smap_emb", 100, 2.0, 0, 0.5, "modified"),
    ("scan", 100, 2.0, 0, 0.94, "full"),
]


def files(folder, scores, replicates=()):
    tables = {"scores": scores, "replicates": replicates}
    tables = {k: pd.DataFrame(rows, columns=COLUMNS) for k, rows in tables.items() if rows}
    tables["summary"] = summarise(tables["scores"].assign(steps=1000, cells=32))
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    return {name: folder / f"{name}.csv" for name in tables}


def test_the_median_is_over_full_budget_points_that_were_published(tmp_path):
    numbers = medians(files(tmp_path, OURS)["summary"])[0].set_index("points")
    assert numbers.loc["All"].tolist() == pytest.approx([189, 5, 0.03, 0.4, 3])
    assert numbers.loc["Fig. 1"].tolist() == pytest.approx([99, 4, 0.025, 0.4, 2])
    assert numbers.loc["Fig. A.1"].tolist() == pytest.approx([90, 1, 0.05, 0.05, 1])
    assert numbers.loc["TransMIL", "full_budget"] == 0
    assert pd.isna(numbers.loc["TransMIL", "median_difference"])


def test_each_far_point_says_whether_other_seeds_span_it(tmp_path):
    seeds = {("max_pred", 251, 2.0): [0.80, 0.82], ("max_pred", 400, 1.0): [0.66, 0.58, 0.6]}
    seeds |= {("smap_pred", 158, 2.0): [0.9, 0.91], ("max_pred", 100, 2.0): [0.1]}
    replicates = [
        (*point, seed, value, "full")
        for point, values in seeds.items()
        for seed, value in enumerate(values, start=1)
    ]
    numbers, shown = far_points(**files(tmp_path, OURS, replicates))
    columns = ["model", "n", "other_seeds", "spans_published", "as_wide_as_difference"]
    assert sorted(numbers[columns].to_numpy().tolist()) == [
        ["max_pred", 251, 2, "yes", "no"],
        ["max_pred", 400, 3, "no", "yes"],
        ["smap_pred", 158, 2, "no", "no"],
        ["transmil", 100, 0, "no other seeds run", "no other seeds run"],
    ]
    assert set(shown["Their range"]) == {"0.800 to 0.820", "0.580 to 0.660", "0.900 to 0.910", ""}


def test_a_studys_own_seeds_count_only_where_it_has_several(tmp_path):
    assert set(far_points(**files(tmp_path, OURS))[0]["other_seeds"]) == {0}
    two = [("max_pred", 100, 2.0, seed, value, "full") for seed, value in enumerate([0.5, 0.9])]
    (row,) = far_points(**files(tmp_path, two))[0].itertuples()
    assert (row.test_auroc, row.other_seeds, row.spans_published) == (0.7, 2, "yes")
    assert far_points(**files(tmp_path, OURS[:2]))[1].empty


def test_the_figure_has_both_sides_on_the_papers_points_and_no_smoke_run(tmp_path):
    summary, out = files(tmp_path, OURS)["summary"], tmp_path / "figure.csv"
    draw_beside_published([out], summary, "", "n", values=Synthetic().size_sweep.n, fixed=2.0)
    numbers = pd.read_csv(out).query("model != 'bayes'")
    assert numbers["source"].value_counts().to_dict() == {"published": 99, "ours": 6}
    assert "smoke" not in set(numbers["budget"])


def test_a_reduced_point_is_hollow():
    rows = pd.DataFrame({"model": "max_pred", "n": [10, 20], "budget": ["full", "reduced"]})
    axes = Figure().subplots()
    draw_curves(axes, rows.assign(score=0.5), "n", "score")
    hollow = [line for line in axes.lines if line.get_markerfacecolor() == "white"]
    assert [x for line in hollow for x in line.get_xdata()] == [20]
    assert "Hollow: reduced budget" in axes.get_legend_handles_labels()[1]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, {"fig1_published", "figA1_published", "agreement", "far_points"}),
        ({"delta_sweep": {"delta": []}, "grid": {"lr": [0.1]}}, {"fig1_published", "far_points"}),
        ({"steps": 10}, set()),
        ({"penalty_norm": "l2"}, set()),
        ({"data": {"r": 5}}, set()),
        ({"models": ["scan"]}, set()),
    ],
)
def test_only_the_papers_data_and_protocol_stand_beside_its_values(settings, expected):
    exhibits = chapter(SyntheticPlan(Synthetic(**settings), 1)).exhibits
    names = {exhibit.stem.partition("synthetic_")[2] for exhibit in exhibits}
    assert names & {"fig1_published", "figA1_published", "agreement", "far_points"} == expected
