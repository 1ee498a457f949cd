"""`placelog scaler`."""


def scaler() -> None:
    """Have the autoscaler add the nodes that the policy needs."""
    raise NotImplementedError
