"""What lets `serve` start on a bare machine. `Programs` finds or installs FFmpeg and the servers,
and `private_postgres` and `private_redis` run those in a `DataDir`."""
