"""The Shifted Mean bags of Harvey et al., and their Bayes estimator."""
