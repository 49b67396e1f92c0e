"""The mathematics for arrays, in scikit-learn's terms."""
