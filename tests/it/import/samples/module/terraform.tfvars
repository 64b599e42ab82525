environment = "prod"
webhooks = {
  istio = { port = 15017 }
}
