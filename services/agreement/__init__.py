"""How far a judge agrees with the people who mark its scores."""
