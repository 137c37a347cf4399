"""From features to risks, levels and reasons: the prior, local training and the nightly forecast."""
