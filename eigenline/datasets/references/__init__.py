"""What a night is measured against, and the stored nights from which a new reference is fitted."""
