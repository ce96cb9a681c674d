# An example for `rollbench plan --machines`. The machines, speeds and prices are made up: put in
# your own prices, and have `rollbench probe` measure the speeds. docs/plan.md explains the keys.
learner: # the plan picks one of these machines to run the learner and the replay
  - {name: gpu-8, cores: 8, memory_gib: 32, price_per_hour: 1.20, gpus: 1, learner_speed: 12,
     inference_call_seconds: 0.0004, inference_row_seconds: 0.000002}
  - {name: cpu-16, cores: 16, memory_gib: 32, price_per_hour: 0.70}
  - {name: cpu-4, cores: 4, memory_gib: 8, price_per_hour: 0.18}
workers: # the plan picks one of these types, and how many of it run the actors
  - {name: cpu-16, cores: 16, memory_gib: 32, price_per_hour: 0.70}
  - {name: ht-32, cores: 32, threads_per_core: 2, core_speed: 0.8, memory_gib: 64, price_per_hour: 1.10}
