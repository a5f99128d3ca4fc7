"""Inspects an input. `prober.Probe.run` returns the `ProbedSource` that a job is planned from."""
