from bagbench.job import running
from bagbench.figures import synthetic
from bagbench.formats import read_frame
from bagbench.tables.csv import read_csv

with running(globals()) as job:
    tables = {
        name: read_frame(path, name)[0] if path.endswith(".parquet") else read_csv(path)
        for name, path in job.input.items()
    }
    getattr(synthetic, job.params.function)(job.output, **tables, **job.params.arguments)
