"""`placelog webhook`."""


def webhook() -> None:
    """Serve the admission webhook."""
    raise NotImplementedError
