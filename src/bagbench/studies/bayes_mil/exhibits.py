"""The figures and tables that a cohort's study has, with their captions and caveats."""

from collections.abc import Callable, Sequence
from typing import Any

from bagbench.cohorts.inventory import Inventory
from bagbench.config.cohorts import Cohort
from bagbench.config.encoding import Tiling
from bagbench.config.registry import FORMS, ModelSpec, SDPROptions, Variant, entry, label_of
from bagbench.config.slides import Adam, Grid, Slides
from bagbench.io.errors import InputError
from bagbench.io.names import encode, options_in
from bagbench.report.exhibit import Chapter, Exhibit, reduced_run, within
from bagbench.studies.findings import exhibits as findings

_PUBLISHED_ENCODER = "resnet50.tv_in1k"
_PUBLISHED_KL = SDPROptions().attention_kl

CEILING = (
    "The ceiling is a linear classifier that is told the training patches' labels. It is a "
    "reference and no bound, so a gap may be negative."
)
_SOURCES = {
    "demo": "These slides are generated. They show the workflow at work, and their numbers say "
    "nothing of real tissue or of the paper's claims.",
    "pcam": "These bags are composed from PatchCamelyon's patches (Veeling et al., CC0), which "
    "have the labels of CAMELYON16's pathologists. The tissue is real and its arrangement is not: "
    "neighbours come from different slides. So these are not CAMELYON's slide-level numbers. "
    "Intervals resample bags, which share their part's pool, so they do not cover the choice of "
    "that pool.",
}
_REGIONS = (
    "A bag is a region of a slide, so these are not slide-level numbers. A patient's regions stay "
    "in one part, and intervals resample patients."
)
_BESIDE_PUBLISHED = (
    " Published values are for comparison only, and appear for a complete copy of CAMELYON16. "
    "The paper quotes DSMIL's and TransMIL's slide-level values from the official test set."
)
_IMPORTED = (
    "The bags are imported features of CAMELYON16. Their patches, encoder and patch labels are "
    "those of whoever made them, so they test the paper's findings and do not repeat its numbers."
)
_STRENGTH = (
    f" λ₁ is the strength of SDPR, {_PUBLISHED_KL:g} in the paper. Where validation chose among "
    "several, × counts the runs that chose each."
)
_CHOICE = (
    "Validation slides chose each fold's map, threshold and temperature. In parentheses is the "
    "paper's way, the best of them on the test slides, which is optimistic."
)


def reduced(study: Slides, cohort: Cohort) -> str:
    """How the settings fall short of the paper's protocol, or "" if they do not."""
    folds = Slides.model_fields["folds"].default
    whole = Adam.model_fields["epochs"].default
    papers = [model for model in _plain(study) if not isinstance(model, Variant)]
    trained = {m: study.training(m) for m in papers if not entry(m).fits_itself}
    epochs = min(filter(None, (t.protocol.epochs for t in trained.values())), default=whole)
    changed = [
        m for m, t in trained.items() if t.spec != ModelSpec(m).resolved() or options_in(t.cells[0])
    ]
    named = ", ".join(map(label_of, changed)) if len(changed) <= 3 else f"{len(changed)} models"
    temperatures = (
        {c["temperature"] for c in trained["clam_t"].cells} if "clam_t" in trained else ()
    )
    protocols = {t.protocol.model_copy(update={"epochs": whole}) for t in trained.values()}
    rates = [{cell["lr"] for cell in t.cells} for t in trained.values()]
    departures: dict[str, object] = {
        f"{study.folds} of {folds} folds": study.folds < folds,
        f"{epochs} of {whole} epochs": epochs < whole,
        f"other options for {named}": changed,
        "fewer temperatures for CLAM-T": 0 < len(temperatures) < len(Grid().temperature),
        "another training protocol": protocols - {Adam()},
        "another learning rate": any(set(Grid().lr) - own for own in rates),
    }
    if cohort.source == "camelyon16":  # the one cohort that is compared with the paper
        encoder = study.encoder_of(cohort)
        departures |= {
            "splits of the user's own": cohort.splits,
            "other tiling": (study.tiling.size, study.tiling.mpp) != (Tiling().size, Tiling().mpp),
            "another encoder": encoder.name != _PUBLISHED_ENCODER or encoder.truncate is False,
        }
    return reduced_run([what for what, departs in departures.items() if departs])


def other_strength(study: Slides) -> str:
    """A sentence on λ₁ in the paper's own rows, or "" if they all have the published value."""
    cells = (cell for model in _plain(study) for cell in study.training(model).cells)
    if all(cell.get("attention_kl", _PUBLISHED_KL) == _PUBLISHED_KL for cell in cells):
        return ""
    return (
        f"λ₁ is not held at the paper's {_PUBLISHED_KL:g}, so these verdicts are on a tuned "
        "model. The override in presets/paper.yaml holds it."
    )


def stand_in(cohort: Cohort) -> str:
    """What a cohort of tiles or features has in place of CAMELYON16's slides."""
    if _is_imported_16(cohort):
        return "imported features"
    if cohort.source == "pcam":
        remarks = {
            ", with shuffled labels": cohort.compose.shuffle_labels,
            ", whose parts may share slides": cohort.borrow_patches,
        }
        return "composed bags" + "".join(text for text, holds in remarks.items() if holds)
    if cohort.source == "patches":
        return "regions of slides" if cohort.region else "slides of tiles"
    return ""


def figure_note(study: Slides, cohort: Cohort) -> str:
    kind = "generated slides" if cohort.source == "demo" else stand_in(cohort)
    note = reduced(study, cohort)
    return f"{kind.capitalize()}. {note}".strip() if kind else note


def figures(study: Slides, cohort: Cohort) -> list[Exhibit]:
    found, bayes = [], _bayes_models(study)
    note, named = figure_note(study, cohort), cohort.is_public and not cohort.bags_of

    def add(name: str, title: str, caption: str, function: str, *files: str, **rest: Any) -> None:
        how = function, within(f"slides/{cohort.name}", *files), {"note": note, **rest}
        found.append(Exhibit(f"figures/slides_{cohort.name}_{name}", title, caption, *how))

    if bayes:
        add(
            "fig1",
            "Fig. 1: the ablation of Bayes-MIL",
            "Above, the largest lesion of a positive test slide, outlined in green. Below, means "
            f"over the folds with {interval(study)}. P is patch level and S is slide level.",
            "bayes_mil.map_figures.draw_ablation",
            *("examples.parquet", "summary.csv"),
            models=bayes,
            named=named,
        )
    add(
        "fig2",
        "Fig. 2: attention on a negative and a positive slide",
        "Unless the config names others, these are the test slides of median size and of median "
        "tumour area. Outlines are green. One rule colours all models, and it is stated under the "
        "figure: a model looks dark on the negative slide only if it ranks those patches low.",
        "bayes_mil.map_figures.draw_maps",
        "examples.parquet",
        models=_plain(study),
        named=named,
    )
    if study.posterior_fits:
        add(
            "fig3",
            "Fig. 3: three posteriors over the weights",
            "Bayes-MIL-Vis with multiplicative Gaussian noise, concrete dropout or a "
            f"BatchEnsemble, predicting from {study.posteriors.samples} draws. A dot is a fold "
            "and seed, and a bar their mean.",
            "bayes_mil.distributions.draw_posteriors",
            "posteriors.csv",
        )
    add(
        "fig6",
        "Fig. 6: attention by the slide's label",
        "All patches of the test slides of all folds.",
        "bayes_mil.distributions.draw_attention",
        *("histograms.csv", "facts.json"),
    )
    if bayes:
        add(
            "fig7",
            "Fig. 7: uncertainty by the slide's label",
            "All patches of the test slides of all folds. Total, data and model uncertainty are "
            "min-max scaled together on each slide.",
            "bayes_mil.distributions.draw_uncertainty",
            *("histograms.csv", "facts.json"),
        )
    if has_ceiling(study):
        add(
            "gap",
            "Gap: each model against the ceiling",
            f"{CEILING} Means over folds and seeds, with {interval(study)} that both share.",
            "bayes_mil.gap_figures.draw_cohort",
            "differences.csv",
        )
    return found


def has_claims(cohort: Cohort) -> bool:
    return (cohort.source == "camelyon16" or bool(stand_in(cohort))) and cohort.shows_paper


def has_ceiling(study: Slides) -> bool:
    return "supervised" in study.models and len(study.models) > 1


def tables(study: Slides, cohort: Cohort, first_format: bool) -> list[Exhibit]:
    """`first_format` says that the measures are from an archive of the first release."""
    is_16 = cohort.source == "camelyon16"
    published = _BESIDE_PUBLISHED if is_16 else ""
    if _is_imported_16(cohort):
        published = f"{_BESIDE_PUBLISHED} {_IMPORTED}"
    strength = _STRENGTH if priors(study) else ""
    who = "all but Bayes-MIL and Scan" if first_format else "all"
    texts = {
        "table1": (
            "Table 1: localisation and classification",
            f"Means over folds and seeds, ± s.d. P is patch level and S is slide level. {_CHOICE} "
            "P-AUC pools the patches of all test slides; P-AUC within is the mean of each tumour "
            f"slide's own. Thresholds apply to maps that are min-max scaled per slide, for {who}. "
            "S-ECE pools all folds' test slides in 15 bins; S-ECE per slide is the mean of "
            f"|confidence − correct|, which is what the paper reports.{strength}{published}",
        ),
        "table2": (
            "Table 2: localisation by each map of Bayes-MIL",
            _CHOICE + strength + published,
        ),
        "intervals": (
            "All metrics: means and intervals",
            f"Means over folds and seeds, with {interval(study)}. Lesion FROC is the CAMELYON16 "
            "challenge's score, which the paper does not report.",
        ),
        "differences": (
            "Differences: paired intervals",
            f"Differences of means, with {interval(study)} that both models share. "
            "differences.csv in the cohort's folder has every pair of models.",
        ),
        "claims": (
            "Claims: what the paper says of CAMELYON16"
            + (f", put to {stand_in(cohort)}" if stand_in(cohort) else ""),
            f"A comparison is won or lost if its paired interval and every seed agree, with "
            f"{interval(study)}. A claim holds if it wins all its comparisons, and does not "
            "hold if it loses one. Claims of localisation take P-AUC both pooled and within "
            "slides. Validation slides chose maps and thresholds.",
        ),
    }
    wanted = {
        "table2": _bayes_models(study),
        "differences": study.models[1:],
        "claims": has_claims(cohort),
    }
    files = ["facts.json", "scores.csv", "summary.csv", "differences.csv", "maps.csv"]
    if first_format:
        texts["claims"] = (texts["claims"][0], "As archived. These verdicts go by means alone.")
        files += ["archived_claims.csv"] if is_16 else []
    elif wanted["claims"]:
        files += ["splits.csv", "contrasts.csv"]
        files += ["posterior_differences.csv"] if study.posterior_fits else []
    title, caption = texts["claims"]
    texts["claims"] = title, f"{caption} {other_strength(study)}".strip()
    inputs = within(f"slides/{cohort.name}", *files)
    arguments = {"reduced": reduced(study, cohort), "stand_in": stand_in(cohort)}
    return [
        Exhibit(
            f"tables/slides_{cohort.name}_{name}",
            *text,
            f"bayes_mil.tables.{name}",
            inputs,
            arguments,
        )
        for name, text in texts.items()
        if wanted.get(name, True)
    ]


def chapters(study: Slides, cohorts: Sequence[Cohort], first_format: bool) -> list[Chapter]:
    """One for each cohort that has the paper's exhibits, and one for SDPR's priors."""
    shown = [c for c in cohorts if c.shows_paper or (first_format and not c.task)]
    found = [cohort_chapter(study.of(cohort), cohort, first_format) for cohort in shown]
    with_priors = [own for own in map(study.of, shown) if priors(own)]
    return found + [priors_chapter(own) for own in with_priors[:1]]


def cohort_chapter(study: Slides, cohort: Cohort, first_format: bool) -> Chapter:
    folder = f"slides/{cohort.name}"
    heatmaps = [f"{folder}/heatmaps/{encode(model)}" for model in study.heatmap_models]
    of_regions = cohort.source == "patches" and cohort.region
    source = _IMPORTED if _is_imported_16(cohort) else _SOURCES.get(cohort.source, "")
    notes = [_REGIONS if of_regions else source, reduced(study, cohort)]
    if heatmaps:
        notes.append(
            f"Each test slide's probability is in {folder}/predictions.csv. Heatmaps, GeoJSON for "
            f"QuPath and the top patches are in {', '.join(heatmaps)}."
        )
    files = ("answer", "scores", "predictions", "splits")
    # With `paper_exhibits` the cohort's report is on the page too, and has them.
    found = [] if cohort.paper_exhibits else findings.on_cohort(cohort.name, study.models)
    return Chapter(
        f"Bayes-MIL on the cohort '{cohort.name}'",
        ("slides",),
        list(filter(None, notes)),
        [*tables(study, cohort, first_format), *found, *figures(study, cohort)],
        [*(f"{folder}/{name}.csv" for name in files), *heatmaps],
    )


def named_examples(
    study: Slides, cohort: str, studied: Sequence[str], inventory: Callable[[str], Inventory]
) -> list[str]:
    """The slides of one cohort among `heatmaps.examples`, which lists those of all."""
    known = [slide.id for name in studied for slide in inventory(name).labelled]
    for slide in study.heatmaps.examples:
        if slide not in known:
            raise InputError(
                f"slides.heatmaps.examples names '{slide}', which is no labelled slide. Correct "
                "it, and put an id of digits in quotes."
            )
    return [slide for slide in study.heatmaps.examples if slide in inventory(cohort).by_id]


def priors(study: Slides) -> list[list[float]]:
    """SDPR's priors on negative and on positive slides; none if no model has them."""
    for model in study.models:
        if "negative_prior" in (options := study.training(model).spec.options):
            return [options["negative_prior"], options["positive_prior"]]
    return []


def priors_chapter(study: Slides) -> Chapter:
    caption = (
        "The logit-normal densities of eq. 6, with a tick at each percentile. A negative slide's "
        "patches are held near 0; a positive slide's may go to either end."
    )
    exhibit = Exhibit(
        "figures/slides_fig4",
        "Fig. 4: the priors of SDPR",
        caption,
        "bayes_mil.distributions.draw_priors",
        arguments={"priors": priors(study)},
    )
    return Chapter("Bayes-MIL's priors", ("slides",), exhibits=[exhibit])


def _is_imported_16(cohort: Cohort) -> bool:
    return cohort.source == "features" and cohort.copy_of == "camelyon16"


def _plain(study: Slides) -> list[str]:
    """The models of the figures and of Table 2, which leave out Table 1's further rows."""
    return [model for model in study.models if model not in FORMS]


def _bayes_models(study: Slides) -> list[str]:
    return [model for model in _plain(study) if entry(model).module == "bayes_mil"]


def interval(study: Slides) -> str:
    level, draws = study.bootstrap.level, study.bootstrap.draws
    return f"{100 * level:g}% intervals from {draws} resamples"
