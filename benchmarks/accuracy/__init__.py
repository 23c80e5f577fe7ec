"""Every learner beside the yardsticks, on every event and protocol."""
