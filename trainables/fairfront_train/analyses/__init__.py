"""What the two papers measure on trained models, beyond the audit."""
