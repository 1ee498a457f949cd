"""Objects that the scheduler does not read: what operators make of them, and whether they can be passed over."""
