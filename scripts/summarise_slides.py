from bagbench.job import running
from bagbench.evaluation.slide_summary import summarise
from bagbench.formats import read_frame
from bagbench.tables.csv import write_csv

with running(globals()) as job:
    measures = {
        model: {name: read_frame(files[index], "measures")[0] for name, files in job.input.items()}
        for index, model in enumerate(job.params.models)
    }
    for name, table in summarise(measures, job.params.level).items():
        write_csv(job.output[name], table)
