from pathlib import Path

from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.cohorts.folds import write_roster
    from bagbench.cohorts.splits import Member
    from bagbench.io.names import encode

    members = [Member(*values) for values in job.settings.members]
    folder = Path(job.settings.bags)
    bags = {member.slide_id: folder / f"{encode(member.slide_id)}.parquet" for member in members}
    write_roster(job.output[0], members, bags, job.settings.skip_bad_slides, job.settings.composed)
