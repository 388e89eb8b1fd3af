"""`auto`: cheap experts on different kinds of signal, weighed by cross-validation.

`training_set` holds what all of them learn from. `whole` has the experts on a bag as a whole, and
`local` those that look for instances. `blend` weighs them, `experts` describes each, and `model`
predicts. docs/reference/auto.md has the method and its assumptions.
"""
