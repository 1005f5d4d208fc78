"""Templates: agent files with numbered versions, from which agents are made."""
