"""`placelog extender`."""


def extender() -> None:
    """Serve placelog's plugins to another scheduler."""
    raise NotImplementedError
