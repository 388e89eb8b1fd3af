from bagbench.job import running
from bagbench.evaluation.leaderboard import Board
from bagbench.figures.leaderboard import FIGURES

with running(globals()) as job:
    board = Board.read(**job.params.board, **job.input)
    FIGURES[job.wildcards.figure](job.output, board, job.params.note)
