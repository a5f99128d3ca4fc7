"""The HTTP API. `application.create_api` builds it from one package of routes for each resource. A
route validates its request, calls a use case in `app`, and wraps the result in an envelope."""
