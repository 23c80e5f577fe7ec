"""Where the buildings lie: areas, facilities, residents, zones and routes."""
