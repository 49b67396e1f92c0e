"""A data set over time: what is waiting in its inbox, its reference, and putting things right after a crash.

Everything here is called with the data set's lock held.
"""
