"""How far a simulation is from the observed data."""
