"""The published measures of learning behaviour, as cheap functions that the risk model and the studies share."""
