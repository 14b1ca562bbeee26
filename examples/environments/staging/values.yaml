version: 1.10
logLevel: debug
replicas: {api: 2, web: 2}
canarySteps: []
