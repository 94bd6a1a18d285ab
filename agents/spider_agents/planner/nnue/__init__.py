"""The planner's value network, which is updated incrementally as chess's NNUE is."""
