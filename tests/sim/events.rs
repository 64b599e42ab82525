//! Events as EventBridge delivers them, and the queue that holds them.

use std::collections::{BTreeMap, VecDeque};

use serde_json::{Value, json};

use super::{ACCOUNT, Call, REGION};

pub const QUEUE: &str = "https://sqs.us-east-1.amazonaws.com/111111111111/nodegate";

#[derive(Clone, Debug, Default)]
pub struct Queue {
    pub waiting: VecDeque<String>,
    /// Received and not yet deleted, by receipt.
    pub taken: BTreeMap<String, String>,
    pub receipts: usize,
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.taken.is_empty()
    }
}

pub fn event(source: &str, kind: &str, detail: &Value) -> Value {
    json!({
        "version": "0", "id": "6a7e8feb-b491-4cf7-a9f1-bf3703467718", "detail-type": kind, "source": source,
        "account": ACCOUNT, "time": "2026-01-01T00:00:00Z", "region": REGION, "resources": [], "detail": detail,
    })
}

/// `action` is as IAM names it.
pub fn api_call(action: &str, parameters: &Value) -> Value {
    let (service, name) = action.split_once(':').unwrap();
    let detail = json!({
        "eventSource": format!("{service}.amazonaws.com"), "eventName": name, "awsRegion": REGION,
        "userIdentity": {"arn": format!("arn:aws:sts::{ACCOUNT}:assumed-role/admin/prod")},
        "requestParameters": parameters,
    });
    event(&format!("aws.{service}"), "AWS API Call via CloudTrail", &detail)
}

pub fn added_to(group: &str) -> Value {
    api_call("ec2:AuthorizeSecurityGroupIngress", &json!({"groupId": group}))
}

pub fn revoked_from(group: &str) -> Value {
    api_call("ec2:RevokeSecurityGroupIngress", &json!({"groupId": group}))
}

pub fn started(instance: &str) -> Value {
    let detail = json!({"instance-id": instance, "state": "running"});
    event("aws.ec2", "EC2 Instance State-change Notification", &detail)
}

/// What CloudTrail would say of a write, near enough.
pub fn echo(call: &Call) -> Value {
    api_call(&call.action, &json!(call.params))
}
