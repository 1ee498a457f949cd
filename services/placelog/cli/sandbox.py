"""`placelog sandbox`."""


def sandbox() -> None:
    """Serve the API and web page on a simulated cluster."""
    raise NotImplementedError
