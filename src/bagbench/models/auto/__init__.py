"""`auto`: cheap experts on different kinds of signal, weighed by cross-validation.

`training_set` holds what all of them learn from. `whole` has the experts on a bag as a whole, and
`local` those that look for instances. `blend` weighs them, `experts` lists them, and `model`
predicts. `examination` tests a signal's claims (`finding`) and fits its map (`lesion`).
docs/reference/auto.md has the method and its assumptions.
"""
