"""Binary -> resources, occupancy, hazards and fingerprint."""
