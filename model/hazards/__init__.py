"""The default network, whose rates vary between events and are fitted to time at risk."""
