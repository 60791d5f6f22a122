ppo: {}
