//! The token buckets that EC2 and Organizations publish: one for each account, region and action.

use std::collections::BTreeMap;
use std::time::Instant;

use super::Call;

#[derive(Default)]
pub struct Buckets(BTreeMap<[String; 3], (f64, Instant)>);

impl Buckets {
    /// Takes a token for the call, if there is one.
    pub fn admit(&mut self, call: &Call) -> bool {
        let Some((size, per_second)) = published(call) else { return true };
        let key = [&call.account, &call.region, &call.action].map(String::clone);
        let (tokens, filled) = self.0.entry(key).or_insert((size, call.at));
        let earned = call.at.saturating_duration_since(*filled).as_secs_f64() * per_second;
        (*tokens, *filled) = (size.min(*tokens + earned), call.at.max(*filled));
        let admitted = *tokens >= 1.0;
        if admitted {
            *tokens -= 1.0;
        }
        admitted
    }
}

/// The bucket's size and its refill. EKS and STS publish none.
fn published(call: &Call) -> Option<(f64, f64)> {
    let narrowed = call.params.keys().any(|name| name == "MaxResults" || name.ends_with(".1"));
    Some(match (call.service(), call.operation()) {
        ("ec2", "CreateTags" | "DeleteTags") => (100.0, 10.0),
        ("ec2", "ModifyNetworkInterfaceAttribute") => (100.0, 5.0),
        ("ec2", _) if call.is_write() => (50.0, 5.0),
        ("ec2", "DescribeSecurityGroups" | "DescribeNetworkInterfaces" | "DescribeInstances")
            if !narrowed =>
        {
            (50.0, 10.0)
        }
        ("ec2", _) => (100.0, 20.0),
        ("organizations", "ListRoots") => (2.0, 1.0),
        ("organizations", _) => (8.0, 5.0),
        _ => return None,
    })
}
