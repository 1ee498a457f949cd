"""The pure scheduling engine: `evolve` folds a record into the state, and `decide` yields decisions from it."""
