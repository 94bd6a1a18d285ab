"""The planner's value network: an efficiently updatable neural network (NNUE), as in chess and shogi engines."""
