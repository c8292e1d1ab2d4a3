from .classification import (
    ROWS_PER_TREE as ROWS_PER_TREE,
    Estimate as Estimate,
    forest_probabilities as forest_probabilities,
    log_density_ratio as log_density_ratio,
    logistic_regression as logistic_regression,
)
from .climbing import Peaks as Peaks, climb as climb
from .compression import compress as compress
from .differences import Differences as Differences
from .ensemble import LEAST_REPLICATES as LEAST_REPLICATES
from .estimator import Estimator as Estimator, Pairs as Pairs
from .experts import Experts as Experts
from .features import Features as Features
from .importance import by_share as by_share, importance_shares as importance_shares
from .likelihood import Likelihood as Likelihood
from .local import (
    HURRIED as HURRIED,
    LEAST_PAIRS as LEAST_PAIRS,
    QUICK as QUICK,
    THOROUGH as THOROUGH,
    Effort as Effort,
    LocalFit as LocalFit,
    Neighbourhood as Neighbourhood,
    fit_locally as fit_locally,
    nearest_untied as nearest_untied,
    thin as thin,
)
from .location import Adjustment as Adjustment
from .mixture import (
    Fitter as Fitter,
    Mixture as Mixture,
    blend as blend,
    fit_mixture as fit_mixture,
    log_sum as log_sum,
    standard_normal_log_density as standard_normal_log_density,
)
from .neighbours import (
    FAR_OUTSIDE as FAR_OUTSIDE,
    OUTSIDE as OUTSIDE,
    first_is_outlier as first_is_outlier,
    kth_smallest as kth_smallest,
    mahalanobis as mahalanobis,
    nearest_rows as nearest_rows,
    nearest_squares as nearest_squares,
    remoteness as remoteness,
    varying as varying,
)
from .perceptrons import Perceptrons as Perceptrons
from .projections import Projections as Projections
from .quantiles import (
    smooth_quantiles as smooth_quantiles,
    trimmed_mean_and_scale as trimmed_mean_and_scale,
)
from .recalibration import (
    Ranks as Ranks,
    Tilt as Tilt,
    dispersion as dispersion,
    dispersion_between as dispersion_between,
    tilt as tilt,
)
from .regression import (
    Ridge as Ridge,
    correlations as correlations,
    largest_correlation as largest_correlation,
    multiple_correlation as multiple_correlation,
    products as products,
    residuals as residuals,
)
from .sampling import (
    fit_draws as fit_draws,
    hamiltonian_mc as hamiltonian_mc,
    tempered_smc as tempered_smc,
)
from .scaling import (
    Scaling as Scaling,
    Whitening as Whitening,
    median_and_mad as median_and_mad,
    robust_scales as robust_scales,
)
from .selection import SelectedSummaries as SelectedSummaries
from .smoothing import smooth as smooth
from .stacking import Stack as Stack, gain as gain, stacking_shares as stacking_shares
from .structure import structure_of as structure_of
