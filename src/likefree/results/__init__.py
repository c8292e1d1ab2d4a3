"""What samplers return, and how it is adjusted, shown and saved."""
