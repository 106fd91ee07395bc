"""Fit: the result of maximum likelihood."""

from dataclasses import dataclass

from sojourn.api.estimated import Estimated
from sojourn.diagnostics.summaries.summary import Summary, outline, result_text, summarise
from sojourn.estimation.mle.estimate import Estimate
from sojourn.model.parameterised import Parameterised
from sojourn.model.spec.layout import Parameters
from sojourn.report.pages import page, printing


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Estimated):
    """The result of maximum likelihood, made by `Model.fit`.

    It answers all the queries of an `HMM`, by default about the fitted data.

    Examples
    --------
    >>> fit.converged
    True
    >>> len(fit.decode())
    300
    """

    _estimate: Estimate

    @property
    def _model(self) -> Parameterised:
        return self._estimate.model

    @property
    def _source(self) -> Estimate:
        return self._estimate

    @property
    def log_likelihood(self) -> float:
        """The maximum of the log-likelihood.

        Returns
        -------
        float
            Of the data as recorded, so it includes `log_jacobian`. With `diff(...)`, it is of those differences.

        Examples
        --------
        >>> fit.log_likelihood > hmm.score(data)
        True
        """
        return self._estimate.log_likelihood

    @property
    def log_jacobian(self) -> float:
        """What transforms of the responses add to `log_likelihood`.

        Returns
        -------
        float
            Subtract it for the figure on the transformed scale.

        Examples
        --------
        >>> float(fit.log_jacobian)
        0.0
        """
        return self._estimate.log_jacobian

    @property
    def n_parameters(self) -> float:
        """How many parameters were estimated.

        Returns
        -------
        float
            A whole number, unless a smooth adds its effective degrees of freedom.

        Examples
        --------
        >>> fit.n_parameters
        6
        """
        return self._estimate.n_parameters

    @property
    def aic(self) -> float:
        """Akaike's information criterion. Lower is better.

        Returns
        -------
        float
            -2 log_likelihood + 2 n_parameters.

        Examples
        --------
        >>> round(fit.aic + 2 * fit.log_likelihood)
        12
        """
        return self._estimate.aic

    @property
    def bic(self) -> float:
        """The Bayesian information criterion. Lower is better.

        Returns
        -------
        float
            -2 log_likelihood + log(n_observations) n_parameters.

        Examples
        --------
        >>> round((fit.bic + 2 * fit.log_likelihood) / np.log(300))
        6
        """
        return self._estimate.bic

    @property
    def converged(self) -> bool:
        """Whether the optimiser reached a maximum, and did not just stop. `reason` says which.

        Returns
        -------
        bool

        Examples
        --------
        >>> fit.converged
        True
        """
        return self._estimate.converged

    @property
    def reason(self) -> str:
        """Why the optimiser stopped.

        Returns
        -------
        str

        Examples
        --------
        >>> reason = fit.reason
        """
        return self._estimate.reason

    @property
    def doubts(self) -> tuple[str, ...]:
        """The reasons not to rely on this fit, of each of which `fit` gave a warning. Mostly there are none.

        Returns
        -------
        tuple of str

        Examples
        --------
        >>> fit.doubts
        ()
        """
        return self._estimate.doubts

    @property
    def iterations(self) -> int:
        """The steps of EM and of the quasi-Newton method that the winning start took.

        Returns
        -------
        int

        Examples
        --------
        >>> fit.iterations > 0
        True
        """
        return self._estimate.iterations

    @property
    def standard_errors(self) -> Parameters:
        """From the observed information; computed when first asked for.

        Returns
        -------
        dict of ndarray
            By key, shaped like `parameters`. 0 for what is fixed or on the edge of its range, and infinite for what
            the data do not determine.

        Examples
        --------
        >>> fit.standard_errors["y.mean"].round(1)
        array([0.1, 0.1])
        """
        return dict(self._estimate.uncertainty.standard_errors)

    def summary(self, level: float = 0.95, *, standard_errors: bool | None = None) -> Summary:
        """The table of the states, and every estimated parameter with its standard error and interval.

        Near the edge of a parameter's range, the interval comes from the profile likelihood.

        Parameters
        ----------
        level : float
            The probability within each interval.
        standard_errors : bool, optional
            Whether to work out and print the standard errors and intervals now. By default they are, unless the
            model is large, as with over 1,500 parameters, and they have not been asked for before.

        Returns
        -------
        Summary
            Print it; `states` and `parameters` are its tables.

        Examples
        --------
        >>> print(fit.summary())
        2 states, Normal('y')
        Log-likelihood ...
        """
        return printing.PrintedSummary(**vars(summarise(self._estimate, level, standard_errors)))

    def _repr_html_(self) -> str:
        return page.fragment(printing.overview(*outline(self._estimate)))

    def __repr__(self) -> str:
        return result_text(*outline(self._estimate))
