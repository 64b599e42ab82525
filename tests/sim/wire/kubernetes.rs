//! Each cluster's API server, at `/kubernetes/ACCOUNT/REGION/CLUSTER`. It speaks plain HTTP.
//!
//! Its calls are logged as `kubernetes:VERB RESOURCE`, and a fault's code is the reason of a `Status`.

use std::collections::BTreeMap;
use std::time::Instant;

use axum::body::Body;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hyper::http::request::Parts;
use hyper::{Method, Response};
use serde_json::{Value, json};

use super::KEY_PREFIX;
use crate::sim::kubernetes::{Kubernetes, Listing, Objects};
use crate::sim::{ACCOUNT, Answer, Call, Outcome, Refusal, World};

/// `None` if the request is for AWS. The call's `key` is the one that signed its token.
pub fn read_request(head: &Parts, body: &[u8]) -> Option<Call> {
    let path: Vec<_> = head.uri.path().strip_prefix("/kubernetes/")?.split('/').collect();
    let ([account, region, cluster], rest) = path.split_first_chunk()?;
    let mut params: BTreeMap<String, String> =
        form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes())
            .into_owned()
            .collect();
    let (namespace, rest) = match &rest[rest.iter().position(|it| it.starts_with("v1"))? + 1..] {
        ["namespaces", namespace, rest @ ..] => (Some(namespace), rest),
        rest => (None, rest),
    };
    let verb = match (rest.get(1), params.contains_key("watch")) {
        _ if head.method == Method::PATCH => "patch",
        _ if head.method == Method::POST => "create",
        (Some(_), _) => "get",
        (None, true) => "watch",
        (None, false) => "list",
    };
    let header = |name| head.headers.get(name).and_then(|it| it.to_str().ok()).unwrap_or_default();
    let only_metadata = header("accept").contains("PartialObjectMetadata").then_some(&"true");
    for (name, value) in [
        ("cluster", Some(cluster)),
        ("namespace", namespace),
        ("name", rest.get(1)),
        ("only_metadata", only_metadata),
    ] {
        params.extend(value.map(|value| (name.into(), (*value).into())));
    }
    params
        .extend((!body.is_empty()).then(|| ("body".into(), String::from_utf8_lossy(body).into())));
    let subresource = rest.get(2).map(|it| format!("/{it}")).unwrap_or_default();
    Some(Call {
        account: (*account).into(),
        key: signer(header("authorization")).unwrap_or_default(),
        region: (*region).into(),
        action: format!("kubernetes:{verb} {}{subresource}", rest.first()?),
        params,
        agent: String::new(),
        host: header("host").into(),
        outcome: Outcome::Pending,
        at: Instant::now(),
    })
}

fn signer(authorization: &str) -> Option<String> {
    let url = URL_SAFE_NO_PAD.decode(authorization.strip_prefix("Bearer k8s-aws-v1.")?).ok()?;
    let (_, credential) =
        form_urlencoded::parse(&url).find(|(key, _)| key == "X-Amz-Credential")?;
    Some(credential.split('/').next()?.into())
}

/// Only the cluster's own account has an access entry.
pub fn cluster<'w>(world: &'w mut World, call: &Call) -> Answer<&'w mut Kubernetes> {
    let signed_by = call.key.strip_prefix(KEY_PREFIX).unwrap_or(ACCOUNT);
    let cluster =
        world.at(&call.account, &call.region).clusters.get_mut(call.param("cluster").unwrap());
    let cluster = cluster.filter(|_| !call.key.is_empty() && signed_by == call.account);
    cluster.map(|it| &mut it.kubernetes).ok_or_else(|| Refusal::new("Unauthorized", "Unauthorized"))
}

pub fn resource(call: &Call) -> &str {
    call.operation().split_once(' ').unwrap().1
}

/// For a watch it is empty, as the server sends the events.
pub fn answer(world: &mut World, call: &Call, longest_page: Option<usize>) -> Answer<String> {
    let (kubernetes, resource) = (cluster(world, call)?, resource(call));
    let namespace = call.param("namespace").unwrap_or_default();
    let key = call.param("name").map(|name| format!("{namespace}/{name}"));
    if let Some(body) = call.param("body") {
        let (body, mut copy) = (serde_json::from_str(body).unwrap(), None);
        let written = if call.param("dryRun").is_some() {
            copy.insert(kubernetes.clone())
        } else {
            kubernetes
        };
        let reply = match key {
            Some(key) => written.set_status(&key, &body),
            None => written.create_event(body),
        };
        return reply.map(|()| "{}".into());
    }
    if let Some(key) = key {
        return Ok(kubernetes.get(resource, &key)?.to_string());
    }
    if call.param("watch").is_some() {
        return kubernetes.objects_of(resource).map(|_| String::new());
    }
    let service = call
        .param("labelSelector")
        .map(|it| it.strip_prefix("kubernetes.io/service-name=").unwrap());
    kubernetes.list(&Listing {
        resource,
        of_service: service.map(|service| (namespace, service)),
        name: call.param("fieldSelector").map(|it| it.strip_prefix("metadata.name=").unwrap()),
        only_metadata: call.param("only_metadata").is_some(),
        limit: call
            .param("limit")
            .map(|it| it.parse().unwrap())
            .into_iter()
            .chain(longest_page)
            .min(),
        token: call.param("continue"),
    })
}

/// A line for each difference. A watch that is ahead of the server, as after a restore of etcd, gets none.
pub fn events(before: &Objects, after: &Objects, since: u64) -> String {
    let version = |object: &Value| {
        object["metadata"]["resourceVersion"].as_str().unwrap().parse::<u64>().unwrap()
    };
    let written =
        after.iter().filter(|(_, object)| version(object) > since).filter_map(|(key, object)| {
            match before.get(key) {
                None => Some(("ADDED", object)),
                Some(old) => (version(old) != version(object)).then_some(("MODIFIED", object)),
            }
        });
    let deleted =
        before.iter().filter(|(key, _)| !after.contains_key(*key)).map(|(_, it)| ("DELETED", it));
    let line = |(kind, object): (&str, &std::sync::Arc<Value>)| {
        json!({"type": kind, "object": {"metadata": object["metadata"]}}).to_string() + "\n"
    };
    written.chain(deleted).map(line).collect()
}

pub fn response(answer: Answer<Body>) -> Response<Body> {
    let response = Response::builder().header("content-type", "application/json");
    let (code, body) = match answer {
        Ok(body) => (200, body),
        Err(Refusal { code: reason, message }) => {
            let code = match &*reason {
                "Unauthorized" => 401,
                "Forbidden" => 403,
                "NotFound" => 404,
                "Conflict" => 409,
                "Invalid" => 422,
                "Expired" => 410,
                "TooManyRequestsException" => 429,
                _ => 500,
            };
            let status = json!({"kind": "Status", "status": "Failure", "reason": reason, "message": message, "code": code});
            (code, status.to_string().into())
        }
    };
    response.status(code).body(body).unwrap()
}
