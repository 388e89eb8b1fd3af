# Snakemake applies this to every run of the workflow.
keep-going: true
rerun-incomplete: true
# The default scheduler starts about two jobs a second once there are thousands.
scheduler: greedy
scheduler-subsample: 100
