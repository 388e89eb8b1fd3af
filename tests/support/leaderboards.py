"""Leaderboards from planted predictions, made as the workflow's job makes them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from bagbench.bags.store import labels_of, write_bags
from bagbench.plan.run import Plan
from bagbench.runtime.leaderboard import write_leaderboard
from bagbench.scoring.predictions import write_predictions
from bagbench.synthetic.generator import shared_test_bags
from bagbench.tasks import TWO_CLASSES


def planted_logits(labels, model, seed):
    """A longer name is a better model."""
    noise = np.random.default_rng([seed, *model.encode()]).standard_normal(len(labels))
    return (len(model) / 8 * labels + noise).astype(np.float32)


def rank(config):
    """The scores of a config of generators. Its archive is results/<name>/leaderboard.zip."""
    plan = Plan(config)
    root, job = Path(plan.root), plan.leaderboard.write_leaderboard()
    values = json.loads(json.dumps(job.values))
    for about in values["sets"].values():
        study = plan.synthetic.studies[about["folder"]].settings
        bags = shared_test_bags(study.data, study.n_test, study.size_sweep.delta)
        write_bags(root / about["folder"] / about["data"], bags)
        known = pd.DataFrame({"bag_id": bags.ids, "label": labels_of(bags)})
        for file, (model, seed) in about["runs"].items():
            logits = planted_logits(labels_of(bags), model, seed)[:, None]
            write_predictions(root / about["folder"] / file, known, logits, {}, TWO_CLASSES)
    outputs = [root / "leaderboard/scores.json", root / "leaderboard.zip"]
    write_leaderboard(outputs, root, plan.settings.leaderboard.rivals, **values)
    return json.loads(outputs[0].read_bytes())
