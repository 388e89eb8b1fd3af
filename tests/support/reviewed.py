"""Stored predictions that are made up, and the heatmaps and review page that follow from them."""

import json
import shutil
from contextlib import contextmanager

import numpy as np
import pandas as pd

from bagbench.cohorts.listing import COLUMNS
from bagbench.config.slides import Heatmaps
from bagbench.io.csv import write_csv
from bagbench.io.names import encode
from bagbench.report.facts import Facts
from bagbench.scoring.maps import write_maps
from bagbench.scoring.predictions import list_predictions, write_predictions
from bagbench.studies.own_cohort.heatmaps import Run, worst_first, write_heatmaps
from bagbench.studies.own_cohort.review import write_review
from bagbench.tasks.classes import TwoClasses

TASK = TwoClasses(("normal", "<b>tumour</b>"))
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


def stored_run(folder, bags, outputs, maps, model="clam", fold=0, merit=0.9, task=TASK):
    """`bags` are columns, and `merit` is the model's validation score."""
    run = Run(model, fold, folder / f"{model}{fold}.slides", folder / f"{model}{fold}.patches")
    table = pd.DataFrame({"part": "test", "case_id": bags["slide_id"], **bags})
    details = {"choice": {f"val_{task.primary}": merit, "val_loss": 1}}
    write_predictions(run.slides, table, np.array(outputs)[..., None], details, task)
    write_maps(run.patches, maps)
    ids = table["slide_id"].explode()
    rows = {"slide_id": ids, "patches": 1, "localisation": "unknown"}
    listed = pd.DataFrame(dict.fromkeys(COLUMNS) | rows)
    if (folder / "slides.csv").exists():
        listed = pd.concat([pd.read_csv(folder / "slides.csv"), listed])
    write_csv(folder / "slides.csv", listed)
    return run


def review(folder, runs, images=None, task=TASK, facts=None, calls=None, **settings):
    """Write the heatmaps, and return the page's path."""
    wanted, heatmaps = Heatmaps(**settings), folder / "heatmaps/chosen"
    table = folder / "slides.csv"
    write_heatmaps(heatmaps, runs, table, folder, images or {}, {}, wanted, review=True)
    return page_of(folder, runs, [heatmaps], task, facts, calls)


def page_of(folder, runs, heatmaps, task=TASK, facts=None, calls=None):
    keys = [{"model": run.model, "fold": run.fold} for run in runs]
    predictions = list_predictions(keys, [run.slides for run in runs])
    write_csv(folder / "predictions.csv", predictions.assign(**calls or {}))
    Facts("", list(task.names), False, task.kind, **facts or {}).write(folder / "facts.json")
    tables = folder / "facts.json", folder / "predictions.csv"
    write_review(folder / "review.html", worst_first(runs), *tables, heatmaps)
    return folder / "review.html"


def pictures(folder, slide):
    text = (folder / f"heatmaps/chosen/review/{encode(slide)}.js").read_text()
    return json.loads(text.removeprefix("show(").removesuffix(")\n"))


@contextmanager
def browser_page():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        yield browser.new_page(viewport={"width": 1440, "height": 900}, offline=True)
        browser.close()
