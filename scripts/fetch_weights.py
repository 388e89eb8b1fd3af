from bagbench.runtime.job import running

with running(globals()) as job:
    from bagbench.config.encoding import Encoder
    from bagbench.wsi.weights import save_encoder

    save_encoder(job.output[0], Encoder(**job.settings.encoder), job.settings.code)
