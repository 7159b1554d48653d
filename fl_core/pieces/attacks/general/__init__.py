"""The attacks that an audit searches: families wide enough to hold attacks that nobody has named."""
