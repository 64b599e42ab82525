//! Terraform, Ansible or a snapshot to a configuration.
