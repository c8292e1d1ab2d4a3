from .importance import Pool as Pool, Stage as Stage, simulate_stages as simulate_stages
from .infer import learns_likelihood as learns_likelihood
from .proposals import Proposal as Proposal, fit_proposal as fit_proposal
from .tabulation import simulate as simulate
