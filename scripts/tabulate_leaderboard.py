from bagbench.job import running
from bagbench.evaluation.leaderboard import Board
from bagbench.tables.leaderboard import TABLES
from bagbench.tables.render import write_table

with running(globals()) as job:
    board = Board.read(**job.params.board, **job.input)
    write_table(job.output, *TABLES[job.wildcards.table](board))
