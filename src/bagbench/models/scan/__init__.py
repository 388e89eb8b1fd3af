"""`scan`: a scan statistic whose direction and window are learnt from bag labels.

It takes a positive bag to hold one window in which the instances' mean is shifted. `search` finds
the direction of the shift, `hypotheses` weighs windows and sizes of shift along it, and `model`
predicts. docs/reference/scan.md has the method and its assumptions.
"""
