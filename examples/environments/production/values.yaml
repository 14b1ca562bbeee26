version: 1.9
logLevel: warn
replicas: {api: 20, web: 40}
canarySteps:
  - setWeight: 10
  - pause: {duration: 5m}
  - setWeight: 50
  - pause: {duration: 5m}
