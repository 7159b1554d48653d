"""Steps that rewrite the updates before a rule sees them."""
