"""Double dueling DQN with prioritized n-step replay, as in Ape-X (Horgan et al. 2018)."""
