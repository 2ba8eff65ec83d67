"""The settings of a job: their schema, presets and overrides, their secrets, and the home folder."""
