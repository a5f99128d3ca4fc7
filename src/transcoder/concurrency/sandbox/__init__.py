"""Confines child processes, so that a decoder's bug gives away no more than one task's files.

`policy` says what a child is granted, and `paths` finds the files that its program needs. `process`
starts it under Landlock, with the seccomp filter of `syscalls` for what Landlock does not cover.
"""
