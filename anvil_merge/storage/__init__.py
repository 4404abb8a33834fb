"""What lives on disk beside the log: the projection, aliases, archives and the evidence buffer."""
