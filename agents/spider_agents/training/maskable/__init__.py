"""`train ppo` by sb3-contrib's MaskablePPO, for what is written against SB3: policies, wrappers and callbacks."""
