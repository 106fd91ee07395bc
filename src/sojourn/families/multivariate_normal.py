"""The MultivariateNormal family."""

from collections.abc import Iterable
from typing import Literal, Unpack

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError, unknown
from sojourn.families.base import Parameter
from sojourn.families.covariance import Covariance, cholesky, inverse_root
from sojourn.families.links import IDENTITY, LOG
from sojourn.families.multivariate import Multivariate
from sojourn.families.normal import Normal
from sojourn.families.options import Options
from sojourn.families.priors import DefaultPrior

_COLLINEAR = 1e-10  # the share of a column's variance that the others may leave unexplained


class MultivariateNormal(Multivariate):
    """Several columns, jointly Normal with `mean` and `cov`. A partly missing row is scored on what it has.

    Parameters
    ----------
    columns : list of str
        Each may be a transform, as for `Normal`.
    covariance : {"full", "diagonal"}
        With "diagonal", `cov` holds just the variances.
    name : str, optional
        The start of the parameters' keys: by default the columns joined by commas, or "first..last" for more than
        three.
    mean, cov : str, optional
        Formulas, which act on every entry.
    **options
        See `Family`.

    Examples
    --------
    >>> pair = data.assign(z=np.random.default_rng(0).normal(size=300))
    >>> sj.Model(2, sj.MultivariateNormal(["y", "z"])).fit(pair).parameters["y,z.cov"].shape
    (2, 2, 2)
    """

    closed_form = True
    is_location_family = True
    settings = ("covariance",)

    def __init__(
        self,
        columns: Iterable[str],
        covariance: Literal["full", "diagonal"] = "full",
        *,
        name: str | None = None,
        mean: str | None = None,
        cov: str | None = None,
        **options: Unpack[Options],
    ) -> None:
        texts = self.name_columns(columns, name)
        if covariance not in ("full", "diagonal"):
            raise unknown("covariance", covariance, ["full", "diagonal"])
        self.covariance, self._margins = covariance, tuple(map(Normal, texts))
        size = len(texts)
        link, shape = (Covariance(size), (size, size)) if covariance == "full" else (LOG, (size,))
        self.parameters = (
            Parameter("mean", IDENTITY, (size,), prior=DefaultPrior.LOCATION),
            Parameter("cov", link, shape, prior=DefaultPrior.VARIANCE),
        )
        super().__init__(texts[0], mean=mean, cov=cov, **options)

    def margin_values(self, position: int, values: dict[str, Array]) -> dict[str, Array]:
        cov = values["cov"]
        variances = cov[:, position, position] if self.covariance == "full" else cov[:, position]
        return {"mean": values["mean"][:, position], "sd": np.sqrt(variances)}

    def _whitened(self, y: Array, mean: Array, cov: Array) -> tuple[Array, Array]:
        """Inverse roots, (states, cases, columns, columns), and the deviations that they whiten.

        A missing entry is made independent of the rest, with variance 1 and deviation 0.
        """
        present, matrices = ~np.isnan(y.T), np.moveaxis(cov, -1, 1)
        matrices = matrices if self.covariance == "full" else matrices[..., None] * np.eye(len(y))
        if not present.all():
            matrices = np.where(present[:, None] & present[..., None], matrices, np.eye(len(y)))
        inverse = inverse_root(cholesky(matrices))
        deviations = np.where(present, (y - mean).swapaxes(1, 2), 0)
        return inverse, np.einsum("...ij,...j->...i", inverse, deviations)

    def log_density(self, y: Array, mean: Array, cov: Array) -> Array:
        inverse, z = self._whitened(y, mean, cov)
        log_scale = np.log(np.diagonal(inverse, axis1=-2, axis2=-1)).sum(axis=-1)
        return log_scale - 0.5 * ((z * z).sum(axis=-1) + np.log(2 * np.pi) * (~np.isnan(y)).sum(axis=0))

    def derivatives(self, y: Array, mean: Array, cov: Array) -> dict[str, Array]:
        inverse, z = self._whitened(y, mean, cov)
        by_mean = np.einsum("...ji,...j->...i", inverse, z)
        precision = inverse.swapaxes(-1, -2) @ inverse * ~np.isnan(y.T[..., None])
        by_cov = 0.5 * (by_mean[..., None] * by_mean[..., None, :] - precision)
        by_cov = by_cov if self.covariance == "full" else np.diagonal(by_cov, axis1=-2, axis2=-1)
        return {"mean": np.moveaxis(by_mean, 1, -1), "cov": np.moveaxis(by_cov, 1, -1)}

    def sample(self, rng: np.random.Generator, mean: Array, cov: Array) -> Array:
        noise = rng.standard_normal(mean.shape)
        if self.covariance == "diagonal":
            return mean + np.sqrt(cov) * noise
        return mean + np.einsum("tij,jt->it", cholesky(np.moveaxis(cov, -1, 0)), noise)

    def sample_given(self, rng: np.random.Generator, y: Array, **values: Array) -> Array:
        drawn, seen = self.sample(rng, **values), ~np.isnan(y)
        if self.covariance == "full":  # each draw moves by its regression on the errors in those
            cross = np.moveaxis(values["cov"][:, seen], -1, 0)
            errors = (y[seen, None] - drawn[seen]).T[..., None]
            drawn += (cross @ np.linalg.solve(cross[:, seen], errors))[..., 0].T
        return np.where(seen[:, None], y[:, None], drawn)

    def estimate(self, y: Array, weights: Array) -> dict[str, Array]:
        """Exact for complete rows. A missing entry counts as its column's mean, with the column's variance."""
        present, shares = ~np.isnan(y), weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
        seen = np.maximum(np.einsum("st,it->si", shares, present), 1e-300)
        mean = np.einsum("st,it->si", shares, np.where(present, y, 0)) / seen
        deviations = (np.where(present, y - centre[:, None], 0) for centre in mean)
        cov = np.array([(each * share) @ each.T for each, share in zip(deviations, shares, strict=True)])
        each = np.arange(len(y))
        cov[:, each, each] /= seen
        return {"mean": mean, "cov": cov if self.covariance == "full" else cov[:, each, each]}

    def check_estimable(self, y: Array) -> None:
        if self.covariance == "diagonal":
            return
        complete = y.compress(~np.isnan(y).any(axis=0), axis=1)
        if complete.shape[1] <= len(y) or not np.ptp(complete, axis=1).all():
            return
        correlations = np.corrcoef(complete)
        for k in range(1, len(y)):
            slopes = np.linalg.solve(correlations[:k, :k], correlations[:k, k])
            if 1 - slopes @ correlations[:k, k] < _COLLINEAR:
                involved = np.flatnonzero(np.abs(slopes) > 1e-4)
                others = " and ".join(repr(self.margins[j].column) for j in involved)
                raise SojournError(
                    f"The column {self.margins[k].column!r} is collinear with {others}, so the covariance would be "
                    'singular. Leave one of them out, or use covariance="diagonal".'
                )
