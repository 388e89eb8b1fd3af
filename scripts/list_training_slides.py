from bagbench.job import running
from bagbench.training.folds import write_roster
from bagbench.training.splits import Member

with running(globals()) as job:
    members = [Member(*values) for values in job.params.members]
    bags = {member.slide_id: bag for member, bag in zip(members, job.input, strict=True)}
    write_roster(job.output[0], members, bags, job.params.skip_bad_slides)
