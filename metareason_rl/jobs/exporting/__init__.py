"""Makes a trained model fit to be shared."""
