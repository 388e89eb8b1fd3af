"""The report on a cohort: the answer, and then all that a reviewer would ask for."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from bagbench.config.cohorts import Cohort
from bagbench.config.registry import Variant, about, entry, is_own, label_of
from bagbench.config.slides import Slides
from bagbench.io.names import encode, number, option_text, options_in, without_options
from bagbench.report.exhibit import Chapter, Exhibit
from bagbench.report.words import in_scan_words
from bagbench.studies.bayes_mil.exhibits import interval
from bagbench.studies.findings import exhibits as findings

_ONCE = "Each bag counts once, by the model that was chosen in the first fold that tests it."
# What tasks name in their `figures` and `tables`: a title, a caption, and the function's module.
_FIGURES = {
    "roc": ("ROC curves", "Each model's mean curve over the folds, on the test bags.", "task"),
    "precision": (
        "Precision and recall",
        f"The dotted line is the prevalence, and a dot the threshold. {_ONCE}",
        "clinical",
    ),
    "confusion": (
        "Confusion matrix",
        f"The most probable class, in bags and in shares of each row. {_ONCE}",
        "task",
    ),
    "calibration": (
        "Calibration",
        "The probabilities in ten bins. A dot's area grows with its bags, and its "
        f"bar is a 95% Wilson interval that takes bags as independent. {_ONCE}",
        "task",
    ),
    "decision": (
        "Decision curve",
        "The net benefit of acting: true positives per bag, less false positives weighted by the "
        f"odds at which one would act. The model helps where it lies above both others. {_ONCE}",
        "clinical",
    ),
    "scatter": (
        "Predicted against true",
        f"The test bags. The dotted line is a perfect answer. {_ONCE}",
        "task",
    ),
    "survival": (
        "Kaplan–Meier curves",
        "Test patients by their risk, divided at the median of the validation bags. Bands are 95% "
        f"intervals, and ticks are censorings. {_ONCE}",
        "task",
    ),
}
# Here the third is the tables that it reads.
_TABLES = {
    "threshold": (
        "At the threshold",
        "Validation bags set each threshold, by `operating_point`. All test bags are pooled. "
        "PPV, NPV and AUPRC hold for this cohort's prevalence alone.",
        "answer scores summary predictions",
    ),
    "hazards": (
        "Hazard ratios",
        "Cox models of the test patients, stratified by fold. The image's risk is that of each "
        "fold's chosen model. An adjusted ratio allows for all covariates and that risk.",
        "hazards",
    ),
    "horizons": (
        "Time-dependent AUROC",
        "How well the risk tells an event by each time from none, with weights for censoring. The "
        "times are the quartiles of the events'.",
        "horizons",
    ),
}


@dataclass(frozen=True)
class _Scored:
    """A cohort's test predictions: those of its own folds, or by the models of a `source`."""

    cohort: Cohort
    archived: Collection[str] | None = None  # the files of the archive that is being redrawn
    source: str = ""

    def file(self, name: str) -> str:
        folder = f"slides/{self.cohort.name}"
        if self.source and name != "slides.csv":
            beside = {"summary.csv": name, "predicted.csv": "predictions.csv"}
            return f"{folder}/predicted/{self.source}/{beside.get(name, f'scored/{name}')}"
        return f"{folder}/{name}"

    def has(self, table: str) -> bool:
        """An older archive lacks some. Its answer is worked out again."""
        return (
            self.archived is None or table == "answer" or self.file(f"{table}.csv") in self.archived
        )

    def exhibit(
        self, stem: str, title: str, caption: str, function: str, tables: str, **arguments: Any
    ) -> list[Exhibit]:
        """`stem` is as in `tables/models`. It reads the `tables`, and is left out without them."""
        if not all(map(self.has, tables.split())):
            return []
        inputs = {"facts": self.file("facts.json")} | {
            t: self.file(f"{t}.csv") for t in tables.split()
        }
        whose = f"{self.cohort.name}~{self.source}" if self.source else self.cohort.name
        stem = stem.replace("/", f"/report_{whose}_")
        caption = in_scan_words(caption) if self.cohort.of_scans else caption
        return [Exhibit(stem, title, caption, f"own_cohort.{function}", inputs, arguments)]

    @property
    def baselines(self) -> str:
        return " baselines" if not self.source and self.has("baselines") else ""


def chapters(
    study: Slides,
    cohorts: Sequence[Cohort],
    outside: Sequence[tuple[str, str]],
    archived: Collection[str] | None,
) -> list[Chapter]:
    """The answers, then each report. `outside` pairs cohorts with those whose models they test."""
    named = {cohort.name: cohort for cohort in study.cohorts}
    scored = [_Scored(cohort, archived) for cohort in cohorts if _has_report(cohort)]
    scored += [_Scored(named[name], archived, source) for name, source in outside]
    answers = [exhibit for own in scored for exhibit in _answer(study, own)]
    reports = [(_outside if s.source else _report)(study.of(s.cohort), s) for s in scored]
    return (
        [Chapter("The answer", ("slides",), exhibits=answers, leads=True), *reports]
        if scored
        else []
    )


def further_chapters(study: Slides, cohorts: Sequence[Cohort]) -> list[Chapter]:
    """The learning curves of the paper's cohorts, and the cohorts compared."""
    curves = [
        Chapter(
            f"Learning curve of the cohort '{c.name}'", ("slides",), [], _learning_curve(_Scored(c))
        )
        for c in cohorts
        if study.sizes and not _has_report(c)
    ]
    return curves + _comparisons(study, cohorts)


def _has_report(cohort: Cohort) -> bool:
    """The paper's cohorts have its exhibits instead."""
    return bool(cohort.paper_exhibits) or not cohort.shows_paper


def question_of(cohort: Cohort) -> str:
    """What two cohorts must share, beside their splits, to be compared.

    Composed bags have the same ids in every cohort, so their pool and settings count too.
    """
    composed = [cohort.path, cohort.compose.model_dump()] if cohort.source == "pcam" else []
    return repr([cohort.kind.kind, *composed])


def _answer(study: Slides, own: _Scored) -> list[Exhibit]:
    name, level = own.cohort.name, study.bootstrap.level
    if own.source:
        text = f"{name}, by the models of {own.source}", "An outside validation."
        how = "texts.outside", "answer scores splits predictions predicted"
        found = own.exhibit("texts/answer", *text, *how, source=own.source, level=level)
    else:
        text = name, "The score of choosing the model within each fold."
        how = "texts.answer", f"answer scores splits{own.baselines}"
        found = own.exhibit("texts/answer", *text, *how, level=level)
    caption = f"With {100 * level:g}% intervals. Differences are paired."
    how = "clinical_tables.answer", f"answer scores summary{own.baselines}"
    return found + own.exhibit("tables/answer", f"{name}, beside its baselines", caption, *how)


def _learning_curve(own: _Scored) -> list[Exhibit]:
    caption = (
        "Each model, fitted on nested subsets of the training patients. The validation and test "
        "parts stay whole. A faint dot is a fold and seed, and a line joins their means."
    )
    how = "figures.draw_learning_curve", "learning_curve"
    return own.exhibit("figures/learning_curve", "Learning curve", caption, *how)


def _participants(own: _Scored, unused: str) -> list[Exhibit]:
    caption = "A patient who has slides in two rows counts in both."
    how = "clinical_tables.flow", "slides splits"
    found = own.exhibit("tables/flow", "From files to folds", caption, *how, unused=unused)
    caption = "Those in the study, with the columns under `covariates` and `subgroups`."
    how = "clinical_tables.patients", "characteristics"
    return found + own.exhibit("tables/patients", "The patients", caption, *how)


def _scores(study: Slides, own: _Scored) -> list[Exhibit]:
    caption = (
        f"Ranked by validation. The other columns are test scores, with {interval(study)} that all "
        "models share. Picking the best of the single models' rows would flatter it."
    )
    how = "report_tables.models", "answer scores summary differences"
    found = own.exhibit("tables/models", "Models", caption, *how)
    if own.cohort.of_scans:
        caption = (
            "Paired differences. A claim holds, or does not, only if the interval excludes 0 and "
            "every seed agrees. Nothing corrects for their number."
        )
        how = "scan_claims.claims", "scores differences"
        found += own.exhibit("tables/claims", "Context, the ceiling and position", caption, *how)
    for name in own.cohort.kind.tables:
        title, caption, tables = _TABLES[name]
        found += own.exhibit(f"tables/{name}", title, caption, f"clinical_tables.{name}", tables)
    for name in own.cohort.kind.figures:
        title, caption, module = _FIGURES[name]
        caption = caption.removesuffix(_ONCE) if own.source else caption
        how = f"{module}_figures.draw_{name}", "scores answer predictions"
        found += own.exhibit(f"figures/{name}", title, caption, *how)
    if own.cohort.columns.subgroups:
        caption = (
            "The chosen models' score within each subgroup. The solid line is that of all, and the "
            "dotted one chance. Among many subgroups, some will differ by chance."
        )
        how = "clinical_figures.draw_subgroups", "answer subgroups"
        found += own.exhibit("figures/subgroups", "Subgroups", caption, *how)
    caption = f"Of the chosen model, on test bags. The error is {own.cohort.kind.error_name}."
    how = "report_tables.errors", "scores predictions"
    return found + own.exhibit("tables/errors", "The worst errors", caption, *how)


def _outside(study: Slides, own: _Scored) -> Chapter:
    note = (
        f"The models and thresholds are those of '{own.source}', whose validation bags also ranked "
        "them. Each model answers by the mean of its folds and seeds. Nothing was fitted here."
    )
    exhibits = _participants(own, f"they, or their patients, are in '{own.source}' too")
    title = f"Outside validation of '{own.source}' on '{own.cohort.name}'"
    files = [own.file(f"{name}.csv") for name in ("summary", "subgroups")]
    return Chapter(title, ("slides", "predict"), [note], exhibits + _scores(study, own), files)


def _report(study: Slides, own: _Scored) -> Chapter:
    cohort, folder = own.cohort, f"slides/{own.cohort.name}"
    heatmaps = [f"{folder}/heatmaps/{encode(model)}" for model in study.heatmap_models]
    trained = [model for model in study.models if not entry(model).fits_itself]
    how = "The cohort", "Who is in it.", "texts.cohort", "slides splits"
    exhibits = own.exhibit("texts/cohort", *how, folder=folder, heatmaps=heatmaps)
    exhibits += _participants(own, "in no split")
    unit = "patient" if cohort.unit == "patient" else "bag"
    how = "Splits", f"Labels are counted by {unit}.", "report_tables.splits", "splits"
    exhibits += own.exhibit("tables/splits", *how)
    exhibits += _scores(study, own) + findings.on_cohort(cohort.name, study.models)
    if trained:
        caption = (
            "A line for each fold and seed, in its chosen grid cell. The loss is "
            f"{cohort.kind.loss_name}."
        )
        how = "Training curves", caption, "figures.draw_training", "training"
        exhibits += own.exhibit("figures/training", *how, models=trained)
    if study.sizes:
        exhibits += _learning_curve(own)
    methods: dict[str, Any] = {
        "models": study.models,
        "about": {model: _about(study, model) for model in study.models},
        "protocols": _protocols(study, trained),
        "seeds": len(study.seeds),
        "intervals": interval(study),
        "point": study.operating_point,
        "has_subgroups": bool(cohort.columns.subgroups),
    }
    tables = f"answer slides splits{own.baselines}"
    how = "Methods", "Made from the settings.", "methods.methods", tables
    exhibits += own.exhibit("texts/methods", *how, **methods)
    names = "answer", "scores", "predictions", "splits", "baselines", "subgroups"
    files = [own.file(f"{name}.csv") for name in names]
    return Chapter(f"The cohort '{cohort.name}'", ("slides",), [], exhibits, files + heatmaps)


def _about(study: Slides, model: str) -> str:
    """What a model does, with the options that are not its defaults and those of its grid."""
    training, defaults = study.training(model), entry(model).options().model_dump(mode="json")
    options = []
    for name, value in training.spec.options.items():
        values = (options_in(cell).get(name, value) for cell in training.cells)
        texts = list(dict.fromkeys(map(option_text, values)))
        if len(texts) > 1 or name not in defaults or value != defaults[name]:
            options.append(f"{name} {' or '.join(texts)}")
    text = about(training.spec.name)
    if isinstance(model, Variant) and not is_own(model.model):
        text = f"was a variant of {label_of(model.model)}, which {text}"
    return f"{text} ({', '.join(options)})" if options else text


def _protocols(study: Slides, models: Sequence[str]) -> list[list[Any]]:
    """The models that were trained alike, and how."""
    alike = defaultdict(list)
    for model in models:
        training = study.training(model)
        adam, names = training.protocol, {"lr": "learning rate"}
        cells = list(map(without_options, training.cells))
        axes = {axis: sorted({cell[axis] for cell in cells}) for axis in cells[0]}
        settings = [
            *(f"{names.get(axis, axis)} {' or '.join(map(number, axes[axis]))}" for axis in axes),
            f"weight decay {number(adam.weight_decay)}",
            f"batch size {adam.batch_size}",
        ]
        how = f"by Adam ({', '.join(settings)})"
        if adam.standardise:
            how += " on standardised features"
        alike[how, adam].append(model)
    return [[group, how, adam.model_dump()] for (how, adam), group in alike.items()]


def _comparisons(study: Slides, cohorts: Sequence[Cohort]) -> list[Chapter]:
    """The table is shown where two cohorts have the same label tables. The file is always made."""
    if len(cohorts) < 2:
        return []
    asked = [(question_of(c), c.labels, c.columns, c.positive, c.negative) for c in cohorts]
    table = Exhibit(
        "tables/comparisons",
        "Paired differences",
        "Between cohorts with the same patients, labels and splits, as when only the encoder "
        f"differs, with {100 * study.bootstrap.level:g}% intervals. The CSV has every metric.",
        "own_cohort.report_tables.comparisons",
        {
            "table": "slides/comparisons.csv",
            "facts": [f"slides/{c.name}/facts.json" for c in cohorts],
        },
        {"cohorts": [cohort.name for cohort in cohorts]},
    )
    exhibits = [table] if any(asked.count(question) > 1 for question in asked) else []
    return [Chapter("Cohorts compared", ("slides",), [], exhibits, ["slides/comparisons.csv"])]
