# Snakemake applies this to every run of the workflow, and `--profile` adds to it.
keep-going: true
rerun-incomplete: true
# Each job's settings are an input file, so dates say all. The other triggers would encode and train
# again after an upgrade, which gives every script a new date.
rerun-triggers: [mtime]
# Shows the progress and the failures, in place of an account of each job.
logger: [bagbench]
# The default scheduler starts about two jobs a second once there are thousands.
scheduler: greedy
scheduler-subsample: 100
# While jobs wait, Snakemake 9 looks through them once per timespan for every job that has ended.
# At its default of a second, that soon takes a whole core. A run takes one timespan to end.
max-jobs-per-timespan: 300/3s
