"""Input formats. `sniff.open_document` returns a `Document`, which counts and renders pages."""
