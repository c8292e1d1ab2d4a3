from .blas import limit_threads as limit_threads
from .encoding import decode as decode, encode as encode
from .engine import settled as settled
from .inheritance import Inherited as Inherited, before_first_run as before_first_run
from .noiseless import (
    LEAST_BUDGET_FOR_TRIAL as LEAST_BUDGET_FOR_TRIAL,
    Trial as Trial,
    outputs_of as outputs_of,
    without_noise as without_noise,
)
from .options import (
    DEFAULT_SIMULATIONS as DEFAULT_SIMULATIONS,
    Options as Options,
    check_options as check_options,
    seed_from as seed_from,
)
from .progress import ProgressBar as ProgressBar, shows_progress as shows_progress
from .record import Record as Record, Recorded as Recorded
from .runner import Runner as Runner, announce as announce
from .series import Series as Series
from .store import Store as Store
from .streams import keyed_sequence as keyed_sequence
