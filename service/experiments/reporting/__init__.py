"""What users read: reports, checks, views and exports."""
