from pathlib import Path

from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.cohorts.scans.bags import cut_scans

    given, encoded = job.settings, Path(job.output.bags).with_name("scans")
    cut_scans(job.output.bags, encoded, given.slices, given.faults, given.region)
