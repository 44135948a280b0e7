"""What nodes say: their properties as columns, and those as features."""
