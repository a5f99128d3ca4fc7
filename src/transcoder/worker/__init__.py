"""Task slots, their leases, and the upkeep that keeps jobs moving."""
