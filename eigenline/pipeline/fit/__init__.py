"""From a validated table to a model: the spectrum, k, signs, rotation and segments."""
