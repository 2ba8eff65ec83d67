"""Problems: importing, generating and turning them into traces."""
