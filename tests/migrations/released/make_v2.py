"""Makes the second release's fixture: the first one's run, and a user's cohort with every task.

Run it with that release, and never again with a later one:

    PYTHONPATH=RELEASE/src python -m tests.migrations.released.make_v2 v2.zip
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd
import yaml

from tests.migrations.released.make import store, write_inputs
from tests.support.planted_tasks import write_study


def write_own_study(folder):
    """It leaves the kind of split, the balance and the standardising to that release's defaults."""
    cohorts = write_study(folder, patients=36)["slides"]["cohorts"][:3]
    table = pd.read_csv(folder / "clinical.csv")
    status = table["Grade"].eq("I").map({True: "cancer", False: "control"})
    table.assign(Status=status).to_csv(folder / "clinical.csv", index=False)
    models = ["logistic", "scan", "auto", "bayes_mil_sdpr"]
    cohorts.append(
        {"name": "status", "bags_of": "grade", "columns": {"label": "Status"}, "models": models}
    )
    slides = {
        "cohorts": cohorts,
        "models": ["logistic", "auto", "abmil_emb"],
        "folds": 2,
        "epochs": 3,
        "grid": {"lr": [0.02], "attention_kl": [1e-3]},
        "overrides": [
            {"models": ["abmil_emb"], "options": {"hidden": 4}},
            {"models": ["bayes_mil_sdpr"], "options": {"embedding": 4, "hidden": 4}},
        ],
        "bootstrap": {"draws": 20},
        "heatmaps": {"slides": 1},
    }
    config = {"name": "own", "fit": {"jobs_per_process": 24}, "slides": slides}
    (folder / "own.yaml").write_text(yaml.safe_dump(config))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        write_inputs(Path(name))
        write_own_study(Path(name))
        store(sys.argv[1], Path(name), "settings.yaml", "own.yaml")
