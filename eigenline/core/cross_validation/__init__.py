"""Held-out performance: folds, the models that predict a target, and the choice of k from their curves."""
