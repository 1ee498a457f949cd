schedulerName: my-scheduler
strategy: Random
seed: 7
