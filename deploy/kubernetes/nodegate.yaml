# Replace this with your own configuration: see docs/configuration.md.
owner: example
clusters: [my-cluster]
rules: {}
