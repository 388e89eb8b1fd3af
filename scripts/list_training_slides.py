from pathlib import Path

from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.cohorts.folds import write_roster
    from bagbench.cohorts.splits import Member
    from bagbench.io.names import slide_file

    members = [Member(*values) for values in job.settings.members]
    folder = Path(job.settings.bags)
    bags = {member.slide_id: folder / slide_file(member.slide_id) for member in members}
    write_roster(job.output[0], members, bags, job.settings.skip_bad_slides, job.settings.composed)
