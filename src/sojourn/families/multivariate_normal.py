"""The MultivariateNormal family."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import SojournError, unknown
from sojourn.families.base import Family, Parameter, check_ordered
from sojourn.families.covariance import Covariance, cholesky, inverse_root
from sojourn.families.links import IDENTITY, LOG
from sojourn.families.normal import Normal
from sojourn.formulas.arithmetic import Scope

_COLLINEAR = 1e-10  # the share of a column's variance that the others may leave unexplained


class MultivariateNormal(Family):
    """Several columns, jointly Normal with `mean` and `cov`. A partly missing row is scored on what it has.

    With covariance="diagonal", `cov` holds just the variances. Parameter keys start with `name`: by default the
    columns joined by commas, or "first..last" for more than three.
    """

    closed_form = True

    def __init__(
        self, columns: Iterable[str], covariance: str = "full", *, name: str | None = None, **options: Any
    ) -> None:
        check_ordered("columns", columns)
        texts = list(columns) if isinstance(columns, Iterable) and not isinstance(columns, str) else []
        if len(texts) < 2:
            raise SojournError(f"MultivariateNormal takes a list of at least two columns, not {columns!r}.")
        if covariance not in ("full", "diagonal"):
            raise unknown("covariance", covariance, ["full", "diagonal"])
        if name is not None and not (isinstance(name, str) and name):
            raise SojournError(f"name must be text, not {name!r}.")
        self.covariance, self._name, self._margins = covariance, name, tuple(map(Normal, texts))
        size = len(texts)
        full = Parameter("cov", Covariance(size), (size, size))
        cov = full if covariance == "full" else Parameter("cov", LOG, (size,))
        self.parameters = (Parameter("mean", IDENTITY, (size,)), cov)
        super().__init__(texts[0], **options)

    @property
    def margins(self) -> tuple[Family, ...]:
        return self._margins

    @property
    def column(self) -> str:
        names = [margin.column for margin in self.margins]
        return self._name or (",".join(names) if len(names) < 4 else f"{names[0]}..{names[-1]}")

    def arguments(self) -> dict[str, Any]:
        own: dict[str, Any] = {"columns": [margin.response.text for margin in self.margins]}
        own |= {"covariance": self.covariance} | ({"name": self._name} if self._name else {})
        return own | {name: value for name, value in super().arguments().items() if name != "response"}

    def axis_labels(self, name: str) -> list[list[Any]]:
        return [[margin.column for margin in self.margins] for _ in super().axis_labels(name)]

    def margin_values(self, position: int, values: dict[str, Array]) -> dict[str, Array]:
        cov = values["cov"]
        variances = cov[:, position, position] if self.covariance == "full" else cov[:, position]
        return {"mean": values["mean"][:, position], "sd": np.sqrt(variances)}

    def read(self, scope: Scope) -> Array:
        return np.array([margin.read(scope) for margin in self.margins])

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
        pull = np.einsum("...ji,...j->...i", inverse, z)
        precision = inverse.swapaxes(-1, -2) @ inverse * ~np.isnan(y.T[..., None])
        by_cov = 0.5 * (pull[..., None] * pull[..., None, :] - precision)
        by_cov = by_cov if self.covariance == "full" else np.diagonal(by_cov, axis1=-2, axis2=-1)
        return {"mean": np.moveaxis(pull, 1, -1), "cov": np.moveaxis(by_cov, 1, -1)}

    def sample(self, rng: np.random.Generator, mean: Array, cov: Array) -> Array:
        noise = rng.standard_normal(mean.shape)
        if self.covariance == "diagonal":
            return mean + np.sqrt(cov) * noise
        return mean + np.einsum("tij,jt->it", cholesky(np.moveaxis(cov, -1, 0)), noise)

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
