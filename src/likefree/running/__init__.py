"""The one runner: seeds, blocks, workers, the budget, failures, progress and the store."""
