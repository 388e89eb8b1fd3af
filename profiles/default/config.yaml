# Snakemake applies this to every run of the workflow, and `--profile` adds to it.
keep-going: true
rerun-incomplete: true
# Every rule has a digest of its code among its params. Snakemake's own `code` trigger goes by a
# script's date, and would train everything again after a fresh clone or install.
rerun-triggers: [mtime, params, input]
# The default scheduler starts about two jobs a second once there are thousands.
scheduler: greedy
scheduler-subsample: 100
# While jobs wait, Snakemake 9 looks through them once per timespan for every job that has ended.
# At its default of a second, that soon takes a whole core. A run ends up to one timespan late.
max-jobs-per-timespan: 500/5s
