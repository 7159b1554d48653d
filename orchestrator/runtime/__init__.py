"""Running cells on Ray: the cluster, the actors, and the Tune session that joins them to the store."""
