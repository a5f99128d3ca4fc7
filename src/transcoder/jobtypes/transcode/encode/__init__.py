"""What the steps that run FFmpeg on the source share.

`video_decoder` and `audio_decoder` run one decode through a filter graph, and `reconcile` compares
what it read with the plan. `segments` cuts and indexes the result. `loudness` measures the gain.
"""
