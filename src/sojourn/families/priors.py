"""What a family declares about its priors. The samplers supply the priors themselves."""

from enum import Enum, auto


class Conjugacy(Enum):
    """The likelihood, for a family whose parameters a Gibbs sweep can draw directly."""

    CATEGORICAL = auto()  # a Dirichlet prior on the probabilities
    POISSON = auto()  # a Gamma prior on the rate
    NORMAL = auto()  # Normal priors on the mean's coefficients, scaled inverse chi-squared on the variance


class DefaultPrior(Enum):
    """What a parameter is, which decides its prior when the user gives none."""

    LOCATION = auto()  # where the response lies: Normal, over the range of the data
    SD = auto()  # round a location: scaled inverse chi-squared on its square
    VARIANCE = auto()  # likewise, on the value itself
    COUNT_RATE = auto()  # exponential, with the largest count as its mean
    DEGREES_OF_FREEDOM = auto()  # Gamma(2, 0.1), after Juárez and Steel (2010)
    BY_LINK = auto()  # flat for probabilities and angles; else wide and Normal on the link scale
