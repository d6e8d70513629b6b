"""The networks of each redirection method."""
