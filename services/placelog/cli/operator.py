"""`placelog operator`."""


def operator() -> None:
    """Run Simulators and Scenarios that are created with kubectl."""
    raise NotImplementedError
