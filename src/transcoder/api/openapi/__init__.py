"""The OpenAPI document: what Litestar infers from the routes, plus what it cannot infer."""
