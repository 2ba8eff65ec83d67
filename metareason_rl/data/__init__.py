"""Problems and traces on disk, and the importers of other people's formats."""
