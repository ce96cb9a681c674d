import gymnasium

env = gymnasium.make("CartPole-v1")
while True:
    env.reset()
    while not any(env.step(env.action_space.sample())[2:4]):
        pass
