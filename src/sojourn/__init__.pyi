# The public names. __init__.py reads this list too.

from sojourn.api.fit import Fit as Fit
from sojourn.api.fleet import Fleet as Fleet
from sojourn.api.forecast import Forecast as Forecast
from sojourn.api.hmm import HMM as HMM
from sojourn.api.hmm import load as load
from sojourn.api.model import Model as Model
from sojourn.api.model import compare as compare
from sojourn.api.plan import Plan as Plan
from sojourn.api.plan import plan as plan
from sojourn.api.posterior import Posterior as Posterior
from sojourn.api.ranking import Ranking as Ranking
from sojourn.api.study import Study as Study
from sojourn.api.study import StudyResult as StudyResult
from sojourn.api.study import load_study as load_study
from sojourn.api.tracker import Tracker as Tracker
from sojourn.errors import SojournError as SojournError
from sojourn.errors import SojournWarning as SojournWarning
from sojourn.families.base import Family as Family
from sojourn.families.base import Parameter as Parameter
from sojourn.families.beta import Beta as Beta
from sojourn.families.binomial import Bernoulli as Bernoulli
from sojourn.families.binomial import Binomial as Binomial
from sojourn.families.categorical import Categorical as Categorical
from sojourn.families.gamma import Gamma as Gamma
from sojourn.families.inverse_gaussian import InverseGaussian as InverseGaussian
from sojourn.families.log_normal import LogNormal as LogNormal
from sojourn.families.mixture import Mixture as Mixture
from sojourn.families.multinomial import Multinomial as Multinomial
from sojourn.families.multivariate_normal import MultivariateNormal as MultivariateNormal
from sojourn.families.negative_binomial import NegativeBinomial as NegativeBinomial
from sojourn.families.normal import Normal as Normal
from sojourn.families.ordinal import Ordinal as Ordinal
from sojourn.families.poisson import Poisson as Poisson
from sojourn.families.student_t import StudentT as StudentT
from sojourn.families.von_mises import VonMises as VonMises
from sojourn.io.reading import read_table as read_table
from sojourn.model.chains.markov.transitions import Transitions as Transitions
from sojourn.study.estimators import Gibbs as Gibbs
from sojourn.study.estimators import MaximumLikelihood as MaximumLikelihood
from sojourn.timegrid.tracks import steps_and_angles as steps_and_angles

__version__: str
