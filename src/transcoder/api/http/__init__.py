"""HTTP plumbing for all routes: the server and its connection limits, middleware, request bodies,
range requests, the envelope and the error table."""
