from pathlib import Path

from bagbench.workflow.wrapper import running
from bagbench.cohorts.folds import write_roster
from bagbench.cohorts.splits import Member
from bagbench.io.names import encode

with running(globals()) as job:
    members = [Member(*values) for values in job.params.members]
    folder = Path(job.params.bags)
    bags = {member.slide_id: folder / f"{encode(member.slide_id)}.parquet" for member in members}
    write_roster(job.output[0], members, bags, job.params.skip_bad_slides, job.params.composed)
