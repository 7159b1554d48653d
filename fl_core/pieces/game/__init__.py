"""The zero-sum game between rules and attacks that RobustTailor and AttackTailor both play."""
