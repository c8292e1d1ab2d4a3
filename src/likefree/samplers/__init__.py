"""Methods that choose which parameters to simulate and turn the outcome into a posterior."""
