"""Inspects an input. `prober.Probe.run` returns the `Source` that a job is planned from."""
