"""The budget, the scheduler and the sampler. They make decisions, and perform no I/O."""
