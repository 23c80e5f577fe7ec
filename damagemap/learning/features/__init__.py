"""Each building's chip, its pooled features, and where they are kept."""
