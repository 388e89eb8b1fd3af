from pathlib import Path

from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.cohorts.folds import write_roster
    from bagbench.cohorts.splits import Member
    from bagbench.io.formats import read_frame
    from bagbench.io.names import slide_file
    from bagbench.runtime.leaderboard import Rivals
    from bagbench.studies.leaderboard.fingerprints import of_bags

    members = [Member(*values) for values in job.settings.members]
    folder = Path(job.settings.bags)
    bags = {member.slide_id: folder / slide_file(member.slide_id) for member in members}
    write_roster(job.output[0], members, bags, job.settings.skip_bad_slides, job.settings.composed)

    # No fit starts without the roster, so this refuses other features before any training.
    if (cohort := job.wildcards.cohort) in (rivals := Rivals(job.rivals)).fingerprints:
        slides = sorted(read_frame(job.output[0], "fold")[0]["slide_id"])
        rivals.require_same({cohort: of_bags(bags[slide] for slide in slides)})
