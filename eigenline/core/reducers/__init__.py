"""The ways to reduce a table, behind the interface in `base`. They are listed simplest first."""

from eigenline.core.reducers import extraction, selection
from eigenline.core.reducers.base import Reducer

REDUCERS: dict[str, type[Reducer]] = {
    "loadings": selection.ByLoadings,
    "information-gain": selection.InformationGain,
    "stepwise": selection.Stepwise,
    "lasso": selection.Lasso,
    "pca": extraction.Pca,
    "pls": extraction.Pls,
    "wavelet": extraction.Wavelet,
    "genetic": selection.Genetic,
    "autoencoder": extraction.Autoencoder,
}
