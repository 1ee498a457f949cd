# Share GPUs, and pack them so that as little as possible is left unusable.
gpus:
  packing: LeastWaste
