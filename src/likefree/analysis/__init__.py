"""Questions asked of posteriors, tables and models."""
