"""From each cohort's files to bags, patch labels and `slides.csv`."""

SLIDES = f"{OUT}/slides"
COHORTS = {cohort.name: cohort for cohort in settings.slides.cohorts if cohort.available}
