"""The environment in which a policy solves geometry problems by drawing."""
