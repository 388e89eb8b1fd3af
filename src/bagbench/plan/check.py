"""What was understood of each cohort, and what the run would cost."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from bagbench.cohorts.find import placing_of
from bagbench.cohorts.imported.layouts import companion, is_instance_table
from bagbench.cohorts.inventory import Slide
from bagbench.cohorts.splits import PARTS
from bagbench.config.cohorts import Cohort, FeaturesCohort
from bagbench.config.registry import entry, model_of
from bagbench.io.errors import some
from bagbench.plan import resources
from bagbench.plan.clinical import ClinicalJobs
from bagbench.plan.cohorts import Cohorts
from bagbench.plan.scans import describe_scans
from bagbench.plan.slides import SlideJobs
from bagbench.plan.stored_bags import StoredBags
from bagbench.plan.synthetic import SyntheticJobs
from bagbench.report.privacy import shared_sentences
from bagbench.report.words import in_scan_words
from bagbench.runtime.settings import Settings
from bagbench.studies.shifted_mean.design import predictions_of

_OPENED = {"slides": 20, "features": 5}  # files of a cohort whose contents are described
_BAG_OF_SLIDE = 0.1  # a guess at a bag's size, as a share of its slide's


class CheckJobs:
    def __init__(
        self,
        synthetic: SyntheticJobs,
        cohorts: Cohorts | None,
        slides: SlideJobs | None,
        clinical: ClinicalJobs | None,
        stored: StoredBags | None,
    ) -> None:
        self._synthetic, self._cohorts, self._slides = synthetic, cohorts, slides
        self._clinical, self._stored, self._is_check = clinical, stored, False

    def describe_cohorts(self) -> Settings:
        """For the page and the archive, so it has only the sentences that name nobody."""
        return Settings(1, {"paragraphs": [" ".join(lines) for lines in self._forms(_shared_form)]})

    def check(self) -> Settings:
        self._is_check = True
        paragraphs = []
        if self._cohorts and (slides := self._slides) and (clinical := self._clinical):
            for name in self._cohorts.available:
                lines = long_form(self._cohorts, slides, clinical, name)
                paragraphs.append("\n  ".join(_worded(self._cohorts[name], lines)))
            paragraphs += filter(None, map(clinical.warning, slides.studied))
        for name, study in self._synthetic.all_studies.items():
            runs = [run for run in (*study.runs, *study.replicates) if run["model"] != "bayes"]
            fits = sum(len(study.packs(**predictions_of(run))) for run in runs)
            sets = len(study.all_datasets)
            paragraphs.append(f"Study '{name}': {fits} fits on {sets} sets of bags.")
        if tests := self._synthetic.assumptions:
            fits = sum(len(tests.packs(**run)) for run in self._synthetic.assumption_runs())
            paragraphs.append(f"Tests of the MIL assumption: {fits} fits.")
        if self._stored:
            paragraphs += [notice.text for notice in self._stored.notices()]
        return Settings(1, {"paragraphs": paragraphs})

    def opening(self) -> str:
        """For the cohorts that this run has looked at, unless `check` is about to say more."""
        forms = [] if self._is_check else self._forms(short_form, only_seen=True)
        return "\n".join("\n  ".join(lines) for lines in forms)

    def _forms(
        self, form: Callable[[Cohorts, SlideJobs, str], list[str]], only_seen: bool = False
    ) -> list[list[str]]:
        cohorts, slides = self._cohorts, self._slides
        if not (cohorts and slides):
            return []
        names = [name for name in cohorts.available if name in cohorts.seen or not only_seen]
        return [_worded(cohorts[name], form(cohorts, slides, name)) for name in names]


def _worded(cohort: Cohort, lines: list[str]) -> list[str]:
    return list(map(in_scan_words, lines)) if cohort.of_scans else lines


def _shared_form(cohorts: Cohorts, jobs: SlideJobs, name: str) -> list[str]:
    if name in jobs.studied:
        jobs.folds_of(name)
    head, *rest = short_form(cohorts, jobs, name)
    splits = [line for line in rest if line.startswith("Splits: ")]
    return [head, *shared_sentences([line for line in rest if line not in splits]), *splits]


def short_form(cohorts: Cohorts, jobs: SlideJobs, name: str) -> list[str]:
    found, cohort = cohorts.inventory(name), cohorts[name]
    labelled = found.labelled
    slides = labelled or [slide for slide in found.slides if slide.id not in found.unlisted]
    patients = {slide.case_id: slide for slide in slides}
    bags = patients.values() if cohort.unit == "patient" else labelled
    whose = f"of {len(patients)} patients" if found.has_patients else "with no patients given"
    if not found.has_patients and len(patients) < len(labelled):  # regions stay with their slide
        whose = f"that are regions of {len(patients)} whole ones, {whose}"
    head = f"Cohort '{name}': {len(slides)} {'' if labelled else 'unlabelled '}slides {whose}."
    if labelled:
        counts = found.task.count([bag.label or 0 for bag in bags])
        head += f" The task is {found.task.kind}, by {cohort.unit}: {counts}."
    splits = [f"Splits: {jobs.folds[name].description}."] if name in jobs.folds else []
    return [head, *found.interpretation, *splits]


def long_form(cohorts: Cohorts, jobs: SlideJobs, clinical: ClinicalJobs, name: str) -> list[str]:
    found, cohort = cohorts.inventory(name), cohorts[name]
    folds = jobs.folds_of(name) if name in jobs.studied else None
    lines = [*short_form(cohorts, jobs, name), *(clinical.in_words(name) if found.labelled else ())]
    if folds:
        parts = folds.recipes[0].fold(folds.members)
        lines.append(
            f"Fold 0 has {', '.join(f'{len(parts[part])} {part}' for part in PARTS)} slides."
        )
    lines += (
        [f"Its bags are those of '{cohort.bags_of}'."] if cohort.bags_of else _files(cohorts, name)
    )
    if found.features:
        from bagbench.cohorts.imported.features import in_runs

        if (features := ", ".join(in_runs(found.features))) not in " ".join(lines):
            lines.append(f"All its features: {features}.")
    notes = [f"{slide.id}: {slide.note}" for slide in found.slides if slide.note]
    if (table := Path(cohorts.root, "slides", name, "slides.csv")).exists():
        from bagbench.cohorts.listing import read_slides

        slides = read_slides(table).query("reason not in ['', 'unlabelled']")
        notes = list(dict.fromkeys([*notes, *(slides["slide_id"] + ": " + slides["reason"])]))
    lines += [f"Remark: {remark}" for remark in (*found.warnings, *notes)]
    return [*lines, *_cost(cohorts, jobs, name)]


def _files(cohorts: Cohorts, name: str) -> list[str]:
    cohort, slides = cohorts[name], cohorts.inventory(name).slides
    if cohort.source == "volumes":
        return list(describe_scans(cohorts, name))
    lines = []
    if cohort.source != "features":
        encoder, patches = cohorts.study.encoder_of(cohort), "Tiles"
        if cohort.is_scanned:
            tiling = cohorts.tiling(name)
            patches = f"Patches of {tiling.size} px at {tiling.mpp:g} µm/px"
            saturation = str(tiling.saturation).removesuffix(".0")
            lines.append(
                f"Tissue is found with `saturation: {saturation}` and `ink: {tiling.ink}`."
            )
        lines.append(
            f"{patches} go to {encoder.name}, with weights from {encoder.weights or 'its hub'}."
        )
        if card := encoder.card:
            lines.append(f"It is meant for {card.size} px at {card.mpp:g} µm/px.")
    if cohort.of_tiles or (cohort.source == "features" and is_instance_table(str(cohort.path))):
        return lines
    kind = "features" if cohort.source == "features" else "slides"
    at_hand = [slide for slide in slides if Path(str(slide.file)).exists()]
    sample = at_hand[:: len(at_hand) // _OPENED[kind] + 1]
    facts = Counter(
        _features(slide, cohort) if cohort.source == "features" else _slide(slide, cohort)
        for slide in sample
    )
    lines += [
        f"{count} of {len(sample)} files opened: {fact}" for fact, count in facts.most_common()
    ]
    if outlined := sum(slide.outline is not None for slide in slides):
        unknown = ", which for features is (0, 0) unless the table has `bounds_x` and `bounds_y`"
        lines.append(
            f"{outlined} slides have outlines or patch labels. XML counts from a slide's corner, "
            f"and QuPath's GeoJSON from its scanned area's{unknown if kind == 'features' else ''}."
        )
    return lines


def _slide(slide: Slide, cohort: Cohort) -> str:
    from bagbench.wsi.faults import BadSlideError
    from bagbench.wsi.formats import true_cause
    from bagbench.wsi.reader import SlideReader

    try:
        with SlideReader(str(slide.file)) as scan:
            sources = {"as you state": slide.mpp, "from the file": scan.mpp, "by `mpp`": cohort.mpp}
            scales = (f"{mpp:.3g} µm/px {how}" for how, mpp in sources.items() if mpp)
            parts = [next(scales, "no scale: give `mpp`"), f"scanned from {tuple(scan.bounds[:2])}"]
            if scan.aspect != 1:
                parts.append(f"pixels {scan.aspect:.3g} times as high as wide")
            if scan.has_profile:
                parts.append("a colour profile that is not applied")
            return true_cause(str(slide.file)) or f"{', '.join(parts)}."
    except BadSlideError as error:
        return str(error)


def _features(slide: Slide, cohort: FeaturesCohort) -> str:
    from bagbench.cohorts.imported.arrays import read_features
    from bagbench.cohorts.imported.bags import Placing, as_bag
    from bagbench.wsi.faults import BadSlideError

    try:
        imported = read_features(str(slide.file), companion(str(slide.file), "coords"))
        bag = as_bag(slide.id, imported, Placing(**placing_of(slide, cohort)))
    except BadSlideError as error:
        return f"{slide.id} is bad: {error}"
    made, unit = bag.settings, "µm" if bag.settings.get("in_microns") else "level-0 pixels"
    parts = [f"{bag.features.shape[1]} features from {made.get('encoder', 'an unnamed encoder')}"]
    if bag.step is None:
        parts.append("no positions")
    else:
        how = ", converted from µm" if imported.microns and unit != "µm" else ""
        how += ", from centres" if imported.centred else ""
        parts.append(f"patches of {made.get('side', bag.step):g} every {bag.step:g} {unit}{how}")
    return f"{'; '.join([*parts, *made.get('remarks', ())])}."


def _cost(cohorts: Cohorts, jobs: SlideJobs, name: str) -> Iterator[str]:
    """From nothing, by the cautious rates that a cluster is asked for."""
    study, cohort, slides = cohorts.study_of(name), cohorts[name], cohorts.inventory(name).slides
    files = resources.megabytes({str(slide.file) for slide in slides})
    if name in cohorts.scanned:
        hours = _hours(lambda gpu: sum(resources.encoding([mb], gpu).seconds for mb in files))
        size = f", {sum(files) / 1e3:.3g} GB on disk, in {hours}" if files else ""
        yield f"Cost: {len(slides)} slides to encode{size}."
    if name not in jobs.studied:
        return
    share = 1 if cohort.source == "features" else _BAG_OF_SLIDE
    sizes = cohorts.bag_megabytes(name) or [share * sum(files) / len(slides)] * len(slides)
    folds, cells = jobs.folds_of(name), study.fits()
    runs = len(folds.recipes) * len(study.seeds)
    fits = runs * (1 + len(folds.sizes)) * sum(map(len, cells.values()))
    epochs = {m: study.training(m).protocol.budget(len(folds.members)).epochs for m in cells}

    def seconds(gpu: bool) -> float:
        total = 0.0
        for model, grid in cells.items():
            if not (gpu and entry(model).fits_itself):
                passes = resources.fit_passes(model_of(model), epochs[model])
                one = resources.slide_passes(model_of(model), sizes, passes, study.cache_gb, gpu)
                total += runs * len(grid) * one.seconds
        return total

    yield f"Cost: {fits} fits of {some(study.models)}, in {_hours(seconds)} if none stops early."


def _hours(seconds: Callable[[bool], float]) -> str:
    """`seconds` takes whether there is a GPU."""
    on_gpu, on_core = (f"{seconds(gpu) / 3600:,.1f}" for gpu in (True, False))
    return f"a guessed {on_gpu} GPU-hours or {on_core} core-hours"
