"""Decoding and segmenting, shared by the steps that run FFmpeg on the source.

`video_decoder` and `audio_decoder` run one decode through a filter graph, and `reconcile` compares
its statistics (the frames and samples that FFmpeg logged) with the plan.
`segments` cuts and indexes the result. `loudness` measures the gain.
"""
