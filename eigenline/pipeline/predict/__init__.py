"""With a target: choosing k by held-out performance, the learner, and comparing methods."""
