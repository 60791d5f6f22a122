"""What steers reinforcement learning: the curriculum, the probe and the reward-gaming monitor."""
