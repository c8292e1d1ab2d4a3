from .adjustment import LocalRegression as LocalRegression, kernel_weights as kernel_weights
from .description import describe as describe
from .display import (
    MOST_ROWS as MOST_ROWS,
    Displayed as Displayed,
    View as View,
    omitted as omitted,
    rounded as rounded,
)
from .imputation import imputed as imputed
from .posterior import Posterior as Posterior
from .quantities import Quantity as Quantity, QuantityLike as QuantityLike
from .table import Table as Table
from .table_data import in_observed_codes as in_observed_codes
