"""The first paper's questions, asked of a cohort of scans."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from bagbench.config.registry import POSITION
from bagbench.report.tables import Table, with_interval
from bagbench.report.verdicts import Verdict
from bagbench.studies.own_cohort.results import Results

# Each model that sees its slices' neighbours, and the nearest one that does not.
_WITHOUT_CONTEXT = {
    "smap_pred": "abmil_pred",
    "abmil_conv_pred": "abmil_pred",
    "smap_emb": "abmil_emb",
    "transmil": "abmil_emb",
}
_CEILING = "supervised"
_NUMBERS = ["claim", "model", "other", "metric", "difference", "low", "high", "verdict"]


def claims(**files: Any) -> Table:
    results = Results(**files)
    pairs = (
        results["differences"].dropna(subset="difference").set_index(["model", "other", "metric"])
    )
    found = pairs.to_dict("index")
    metrics = {
        results.task.primary: results.primary.name,
        "patch_auroc_within": "Slice AUROC within bags",
    }
    numbers, shown = [], []
    for claim, model, other in _asked(results.contenders):
        cells: dict[str, str] = {}
        for metric, name in metrics.items():
            if row := found.get((model, other, metric)):
                verdict = Verdict.of_lead(row)
                numbers.append((claim, model, other, metric, *map(row.get, _NUMBERS[4:7]), verdict))
                cells |= {
                    name: with_interval(row, "difference", "+.3f"),
                    f"Verdict by {name}": verdict,
                }
        if cells:
            names = {"Model": results.label(model), "Minus": results.label(other)}
            shown.append({"Claim": claim, **names, **cells})
    return pd.DataFrame(numbers, columns=_NUMBERS), pd.DataFrame(shown or {"Claim": []})


def _asked(models: list[str]) -> Iterator[tuple[str, str, str]]:
    yield from (("Context helps", *pair) for pair in _WITHOUT_CONTEXT.items())
    yield from (("A gap to the ceiling remains", _CEILING, model) for model in models)
    yield from (("The image says more than the position", model, POSITION) for model in models)
