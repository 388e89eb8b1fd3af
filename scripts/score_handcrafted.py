from bagbench.job import running
from bagbench.config.synthetic import ShiftedMean
from bagbench.evaluation.handcrafted import score_handcrafted
from bagbench.tables.csv import write_csv
from bagbench.training.device import claim_device

with running(globals()) as job:
    device = claim_device("cpu", job.threads)
    data = ShiftedMean(**job.params.data)
    write_csv(job.output[0], score_handcrafted(data, job.params.deltas, job.params.n_test, device))
