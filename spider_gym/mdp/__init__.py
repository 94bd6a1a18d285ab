"""The decision process that the environments share: its options, rewards, observations and episodes."""
