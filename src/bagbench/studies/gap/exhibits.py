"""The chapter on the tests of the MIL assumption."""

from bagbench.report.exhibit import Chapter, Exhibit
from bagbench.studies.gap.assumption_design import FOLDER, STANDARD_ERRORS, AssumptionPlan


def assumption_chapters(plan: AssumptionPlan | None) -> list[Chapter]:
    if plan is None:
        return []
    study, aurocs = plan.settings, f"{FOLDER}/aurocs.csv"
    notes = [
        "Under the MIL assumption, a bag is positive for what it contains and never for what it "
        "lacks. In each of Raff and Holt's tests (NeurIPS 2023), the training bags allow a "
        "shortcut that breaks the assumption, and on the test bags it gives the wrong answer.",
        "Standard: one instance of a concept makes a bag positive, and a conspicuous poison "
        "instance moves from the negative training bags to the positive test bags. Multi-concept: "
        "the same, but a positive bag needs two concepts. False frequency: it needs two concepts, "
        "and the negative test bags have one of them 35 to 39 times. The last two apply only "
        "to a model that claims to combine concepts.",
        f"Training bags: {plan.n}. Test bags: {study.n_test}. Seeds: {len(study.seeds)}.",
    ]
    table = Exhibit(
        "tables/gap_assumptions",
        "Verdicts: each model on each test of the MIL assumption",
        "AUROCs of the weights that validation bags chose, as means over seeds. A model fails if "
        "its training AUROC is above 0.5 and its test AUROC below, and passes if both are above. "
        f"A test is not decided if either is within {STANDARD_ERRORS} standard errors of 0.5, if "
        "the training AUROC is below it, or if the seeds differ. A failure shows that the model "
        "can break the assumption. A pass does not show that it cannot.",
        "gap.assumptions.table",
        {"aurocs": aurocs},
    )
    return [Chapter("Tests of the MIL assumption", ("synthetic",), notes, [table], [aurocs])]
