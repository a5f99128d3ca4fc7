"""The OpenAPI document: what Litestar reads off the routes, and what it cannot see."""
