"""The learners. Each turns embedded samples into a Head that scores buildings."""
