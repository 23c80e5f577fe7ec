"""What every layer shares: settings, parameters, statuses, progress and fingerprints."""
