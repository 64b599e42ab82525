//! The SDK's errors, as failures that name the cause.

use std::error::Error;

use aws_sdk_sts::operation::assume_role::AssumeRoleError;
use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use aws_smithy_runtime_api::client::result::SdkError;
use aws_smithy_types::error::metadata::ProvideErrorMetadata;

use super::attempts::{BUSY, Progress, Stage};
use super::settings::ATTEMPT_TIMEOUT;
use super::{Api, Reply};
use crate::model::text::{causes, count, root_causes};
use crate::model::{Failure, FailureKind};

pub(super) const NO_CREDENTIALS: &str = "NoCredentials";

pub(super) fn explain<E: ProvideErrorMetadata + Error + 'static>(
    api: Api,
    error: &SdkError<E, HttpResponse>,
    progress: Progress,
) -> Failure {
    let tries = count(progress.faults as usize, "attempt");
    let seconds = ATTEMPT_TIMEOUT.as_secs();
    let failure = match (progress.stage, error, error.code(), error.raw_response()) {
        (Stage::Fenced, ..) => Failure {
            kind: FailureKind::Fenced,
            ..unavailable(api, "Fenced", "this process is not the leader, or is shutting down")
        },
        (Stage::Credentials, SdkError::TimeoutError(_), ..) => {
            let message = format!("fetching credentials took over {seconds} s ({tries})");
            unavailable(api, "Timeout", &message)
        }
        (Stage::Credentials, ..) => not_sent(api, error),
        (_, SdkError::TimeoutError(_), ..) => {
            unavailable(api, "Timeout", &format!("no reply within {seconds} s ({tries})"))
        }
        (_, _, Some(code), Some(response))
            if api.is_write()
                && response.status().as_u16() == 400
                && is_about_the_request(api, code) =>
        {
            Failure { kind: FailureKind::Invalid, ..refusal(api, code, error.message()) }
        }
        (_, _, Some(code), _) => refusal(api, code, error.message()),
        (_, _, None, Some(response)) if response.status().is_success() => {
            Failure::incomplete(api.action(), "the reply could not be read")
        }
        (_, _, None, Some(response)) => {
            let message = format!("HTTP {} without an error code ({tries})", response.status());
            unavailable(api, "BadReply", &message)
        }
        (_, _, None, None) => {
            unavailable(api, "NoReply", &format!("{} ({tries})", root_causes(error)))
        }
    };
    Failure { maybe_applied: api.is_write() && progress.in_doubt, ..failure }
}

/// Whether EC2 would refuse this request every time. It has too many codes for that to list them, so this lists the
/// codes for other trouble.
fn is_about_the_request(api: Api, code: &str) -> bool {
    const OTHERS: [&str; 14] = [
        "Auth",
        "Token",
        "Signature",
        "Expired",
        "Credential",
        "AccessKey",
        "Blocked",
        "OptIn",
        "PendingVerification",
        "Throttl",
        "RequestLimit",
        "RequestTime",
        "Unavailable",
        "Internal",
    ];
    Failure::from_reply(api.action(), code, "").kind == FailureKind::Unavailable
        && code != BUSY
        && !OTHERS.iter().any(|word| code.contains(word))
}

/// A panic inside the SDK fails the one call.
pub(super) fn crashed(api: Api, error: &tokio::task::JoinError) -> Failure {
    Failure { maybe_applied: api.is_write(), ..unavailable(api, "Crashed", &error.to_string()) }
}

/// A part that a reply must have. A missing list is never taken for an empty one.
pub(super) fn required<T>(api: Api, what: &str, part: Option<T>) -> Reply<T> {
    part.ok_or_else(|| Failure {
        maybe_applied: api.is_write(),
        ..Failure::incomplete(api.action(), format!("the reply lacks {what}"))
    })
}

/// A write's `Return`, which EC2 documents as true on success.
pub(super) fn confirmed(api: Api, returned: Option<bool>) -> Reply<()> {
    if required(api, "a confirmation", returned)? {
        return Ok(());
    }
    let failure = unavailable(api, "NotConfirmed", "EC2 answered `Return: false`");
    Err(Failure { maybe_applied: true, ..failure })
}

fn unavailable(api: Api, code: &str, message: &str) -> Failure {
    Failure::unavailable(api.action(), code, message)
}

fn refusal(api: Api, code: &str, message: Option<&str>) -> Failure {
    let message = message.unwrap_or("no message");
    // EC2 ends a denial with a kilobyte of ciphertext, which is new each time.
    let message = message.split(" Encoded authorization failure").next().unwrap_or(message);
    let mut failure = Failure::from_reply(api.action(), code, message);
    let hint = match code {
        "AuthFailure" | "UnrecognizedClientException" | "InvalidClientTokenId" => {
            "either the credentials are not valid, or the account has not enabled this region"
        }
        "OptInRequired" | "RegionDisabledException" => "the account has not enabled this region",
        "RequestExpired" => "the credentials have expired, or this machine's clock is wrong",
        "AccessDenied" if api == Api::AssumeRole => {
            "the role must exist and trust this caller, with the same external id if it asks for one"
        }
        "AccessDeniedException" if api.action().starts_with("organizations:") => {
            "only the management account or a delegated administrator can read the tree"
        }
        _ => return failure,
    };
    failure.message = format!("{} ({hint})", failure.message);
    failure
}

/// Before a request is sent, little but its credentials can fail.
pub(super) fn not_sent(api: Api, error: &(dyn Error + 'static)) -> Failure {
    let role = causes(error).find_map(|cause| cause.downcast_ref::<AssumeRoleError>());
    if let Some((code, message)) = role.and_then(|it| Some((it.code()?, it.message()))) {
        // Whatever STS says, it must not read as news about the thing that was asked for.
        let failure = refusal(Api::AssumeRole, code, message);
        let denied = failure.kind == FailureKind::Denied;
        let kind = if denied { FailureKind::Denied } else { FailureKind::Unavailable };
        return Failure { kind, ..failure };
    }
    if causes(error).any(|cause| cause.to_string().contains("credential provider was not enabled"))
    {
        // The SDK passes over a profile that does not exist without a word.
        let profile = std::env::var("AWS_PROFILE").unwrap_or_else(|_| "default".into());
        let message = format!(
            "found none in the environment, the profile `{profile}`, a web identity token, a \
             container's endpoint or the instance's role"
        );
        return unavailable(api, NO_CREDENTIALS, &message);
    }
    let about_credentials = causes(error).any(|cause| cause.to_string().contains("credential"));
    unavailable(
        api,
        if about_credentials { NO_CREDENTIALS } else { "NotSent" },
        &root_causes(error),
    )
}
