//! AWS's wire formats: a request becomes a [`Call`], and the world's answer a response.

mod ec2_reads;
mod ec2_shapes;
mod ec2_writes;
mod eks;
pub mod kubernetes;
mod organizations;
mod query;
mod sqs;
mod sts;
mod xml;

use std::collections::BTreeMap;
use std::time::Instant;

use axum::body::Body;
use hyper::Response;
use hyper::http::request::Parts;
use serde_json::{Value, json};

pub use self::ec2_shapes::USER_DATA;
use self::xml::Xml;
use super::paging::Pager;
use super::{ACCOUNT, Answer, Call, Outcome, Refusal, World};

/// An access key is this and an account's id.
pub const KEY_PREFIX: &str = "SIMULATED";
const REQUEST_ID: &str = "00000000-0000-4000-8000-000000000000";

pub fn read_request(head: &Parts, body: &[u8]) -> Call {
    if let Some(call) = kubernetes::read_request(head, body) {
        return call;
    }
    let header = |name| head.headers.get(name).and_then(|it| it.to_str().ok()).unwrap_or_default();
    // Credential=KEY/DATE/REGION/SERVICE/aws4_request
    let scope = header("authorization").split_once("Credential=").unwrap_or_default().1;
    let part = |index| scope.split('/').nth(index).unwrap_or_default();
    let (operation, params) = match part(3) {
        "eks" => eks::route(&head.method, &head.uri),
        "organizations" | "sqs" => {
            let fields: BTreeMap<String, Value> = serde_json::from_slice(body).unwrap_or_default();
            let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
            let operation = header("x-amz-target").rsplit('.').next().unwrap_or_default();
            // IAM has one action for a message and for a batch of them.
            (
                operation.trim_end_matches("Batch").into(),
                fields.into_iter().map(|(key, value)| (key, text(value))).collect(),
            )
        }
        _ => {
            let mut params: BTreeMap<_, _> = form_urlencoded::parse(body).into_owned().collect();
            params.remove("Version");
            (params.remove("Action").unwrap_or_default(), params)
        }
    };
    Call {
        account: part(0).strip_prefix(KEY_PREFIX).unwrap_or(ACCOUNT).into(),
        key: part(0).into(),
        region: part(2).into(),
        action: format!("{}:{operation}", part(3)),
        params,
        agent: header("x-amz-user-agent").into(),
        host: header("host").into(),
        outcome: Outcome::Pending,
        at: Instant::now(),
    }
}

/// Carries out the call, and gives the body of its reply.
pub fn answer(world: &mut World, call: &Call, pager: &Pager) -> Answer<String> {
    match call.service() {
        "ec2" if call.param("DryRun") == Some("true") => {
            Err(Refusal::new("DryRunOperation", "Request would have succeeded."))
        }
        "ec2" => Xml::document(&format!("{}Response", call.operation()), |xml| {
            xml.text("requestId", REQUEST_ID);
            let region = world.at(&call.account, &call.region);
            if call.is_write() {
                ec2_writes::answer(region, call, xml)
            } else {
                ec2_reads::answer(region, call, pager, xml)
            }
        }),
        "eks" => Ok(eks::answer(world.at(&call.account, &call.region), call, pager)?.to_string()),
        "kubernetes" => kubernetes::answer(world, call, pager.longest),
        "organizations" => Ok(organizations::answer(world, call, pager)?.to_string()),
        "sts" => sts::answer(world, call),
        "sqs" => Ok(sqs::answer(&mut world.queue, call)?.to_string()),
        _ => Err(unknown(call)),
    }
}

pub fn response(call: &Call, answer: Answer<String>) -> Response<Body> {
    if call.service() == "kubernetes" {
        return kubernetes::response(answer.map(Body::from));
    }
    let content_type = match call.service() {
        "eks" => "application/json",
        "organizations" => "application/x-amz-json-1.1",
        "sqs" => "application/x-amz-json-1.0",
        _ => "text/xml;charset=UTF-8",
    };
    let mut response = Response::builder()
        .header("content-type", content_type)
        .header("x-amzn-requestid", REQUEST_ID);
    if let Err(refusal) = &answer {
        response = response.status(status(call, &refusal.code));
        if content_type.contains("json") {
            response = response.header("x-amzn-errortype", &refusal.code);
        }
    }
    response.body(answer.unwrap_or_else(|refusal| error_body(call, &refusal)).into()).unwrap()
}

fn error_body(call: &Call, Refusal { code, message }: &Refusal) -> String {
    let error = |xml: &mut Xml| {
        xml.within("Error", |xml| {
            xml.text("Code", code);
            xml.text("Message", message);
        });
    };
    let mut xml = Xml::default();
    match call.service() {
        "eks" => return json!({"message": message}).to_string(),
        "organizations" | "sqs" => return json!({"__type": code, "Message": message}).to_string(),
        "sts" => xml.within("ErrorResponse", error),
        _ => xml.within("Response", |xml| xml.within("Errors", error)),
    }
    xml.into()
}

fn status(call: &Call, code: &str) -> u16 {
    match (call.service(), code) {
        (_, "InternalError" | "InternalFailure" | "ServerException" | "ServiceException") => 500,
        (
            _,
            "RequestLimitExceeded"
            | "Unavailable"
            | "ServiceUnavailable"
            | "ServiceUnavailableException",
        ) => 503,
        (_, "UnauthorizedOperation" | "AccessDenied") | ("eks", "AccessDeniedException") => 403,
        (_, "AuthFailure") => 401,
        (_, "DryRunOperation") => 412,
        ("eks", "ResourceNotFoundException") => 404,
        ("eks", "TooManyRequestsException") => 429,
        _ => 400,
    }
}

fn unknown(call: &Call) -> Refusal {
    Refusal::new("InvalidAction", format!("The simulator does not serve {}.", call.action))
}

/// A page size that must lie between 1 and `most`, which is also its default.
fn page_size(asked: Option<&str>, most: usize, code: &str) -> Answer<Option<usize>> {
    let size = asked.map_or(Some(most), |text| text.parse().ok());
    let size = size.filter(|size| (1..=most).contains(size));
    size.map(Some)
        .ok_or_else(|| Refusal::new(code, format!("A page holds from 1 to {most} items.")))
}
