"""Each worker of the local Ray imports this first."""

from gaitbench.environment import reduce_garbage_collection

reduce_garbage_collection()
