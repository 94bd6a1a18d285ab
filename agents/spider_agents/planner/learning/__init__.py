"""Self-play, TD targets and the gradient, for `spider_agents.training.planner`. Play imports none of this."""
