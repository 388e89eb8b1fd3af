# One point of the reference run, from nothing, to check against results/reference.zip:
#   snakemake verify --cores all --configfile presets/point.yaml
# For another, add: --config "synthetic={models: [smap_pred], size_sweep: {n: [398]}}"

name: point

fit:
  cells_per_job: 32 # as in the reference run

synthetic:
  models: [max_pred]
  size_sweep: {n: [100]}
  delta_sweep: {delta: []}
  handcrafted: {r: []}

verify:
  archive: results/reference.zip
