from bagbench.job import running
from bagbench.config.slides import Adam
from bagbench.models.registry import ModelSpec
from bagbench.training import adam
from bagbench.training.checkpoint import checkpoint_of
from bagbench.training.device import claim_device
from bagbench.training.fold_bags import stream_fold

with running(globals()) as job, checkpoint_of(job) as checkpoint:
    device = claim_device(job.config["fit"]["device"], job.threads)
    result = adam.fit(
        ModelSpec(**job.params.model),
        *stream_fold(job.input.fold, device, job.config["cache_bytes"]),
        [job.params.cell],
        Adam(**job.params.protocol),
        int(job.wildcards.seed),
        checkpoint,
    )
    result.write(job.output.history, job.output.weights)
