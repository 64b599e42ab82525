# Replace this with your own configuration: see docs/reference/configuration.md.
owner: example
clusters: [my-cluster]
rules: {}
