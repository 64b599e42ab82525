//! Recognises files that import cannot read, so that it can say what to do instead.

use super::messages::finding;
use super::value::Value;
use crate::model::Finding;

const ANSIBLE_VAULT: &str = "Ansible Vault";

/// How the files of each encryption tool begin.
const ENCRYPTED_HEADERS: [(&[u8], &str); 5] = [
    (b"\0GITCRYPT\0", "git-crypt"),
    (b"$ANSIBLE_VAULT;", ANSIBLE_VAULT),
    (b"-----BEGIN PGP MESSAGE-----", "PGP"),
    (b"-----BEGIN AGE ENCRYPTED FILE-----", "age"),
    (b"age-encryption.org/", "age"),
];

/// SOPS writes JSON or YAML, in which each encrypted value begins like this.
const SOPS_VALUE: &[u8] = b"\"ENC[AES256_GCM,";

pub enum Encrypted {
    /// The file may override values that rules use, so nothing can be imported without it.
    Blocking(Finding),
    /// A vault beside a playbook usually holds only secrets. If a rule needs one of its variables,
    /// that rule gets an error.
    Vault(Finding),
}

pub fn encrypted(name: &str, bytes: &[u8]) -> Option<Encrypted> {
    let is_tfvars = name.to_ascii_lowercase().contains(".tfvars");
    let tool = match ENCRYPTED_HEADERS.iter().find(|(header, _)| bytes.starts_with(header)) {
        Some((_, tool)) => tool,
        None if is_tfvars && bytes.windows(SOPS_VALUE.len()).any(|part| part == SOPS_VALUE) => {
            "SOPS"
        }
        None => return None,
    };
    let message = finding(format!("{name} is encrypted with {tool}, so it cannot be read"));
    Some(if tool == ANSIBLE_VAULT && !is_tfvars {
        Encrypted::Vault(message.fix("if it has rules or their variables, import a decrypted copy"))
    } else {
        Encrypted::Blocking(message.fix(
            "decrypt it; or leave it out and name the others one by one; or import \
             the output of `terraform show -json`, or use `--live`",
        ))
    })
}

/// The message for a file of a tool that is not read: `CloudFormation` or `eksctl`.
pub fn other_tool(document: &Value) -> Option<Finding> {
    let has_aws_type =
        |resource: &Value| resource.get_text("Type").is_some_and(|kind| kind.starts_with("AWS::"));
    let resources = document.get("Resources").and_then(|resources| resources.map().ok());
    let kind = if document.get("AWSTemplateFormatVersion").is_some()
        || resources.is_some_and(|resources| resources.values().any(has_aws_type))
    {
        "a CloudFormation template"
    } else if document.get_text("apiVersion").is_some_and(|api| api.starts_with("eksctl.io/")) {
        "an eksctl configuration"
    } else {
        return None;
    };
    let message = format!("{} is {kind}, which import does not read", document.at.file);
    Some(finding(message).fix("import its rules from AWS: `nodegate import --live --cluster NAME`"))
}
