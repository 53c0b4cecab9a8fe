"""Makes support cases with speech and pictures, whose right actions are known by construction."""
