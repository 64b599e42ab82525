//! STS: who is calling, and roles in other accounts.

use jiff::{SignedDuration, Timestamp};

use super::query::Query;
use super::xml::Xml;
use crate::sim::{Answer, Call, Refusal, Sim, Trust, World};

pub fn answer(world: &World, call: &Call) -> Answer<String> {
    let operation = call.operation();
    Xml::document(&format!("{operation}Response"), |xml| {
        xml.within(&format!("{operation}Result"), |xml| match operation {
            "GetCallerIdentity" => {
                xml.text("Account", &call.account);
                let caller = world.caller.as_deref().unwrap_or("user/simulated");
                xml.text("Arn", &format!("arn:aws:iam::{}:{caller}", call.account));
                xml.text("UserId", "AIDASIMULATED");
                Ok(())
            }
            "AssumeRole" => assume_role(world, &Query::of(call), xml),
            _ => Err(super::unknown(call)),
        })
    })
}

fn assume_role(world: &World, query: &Query, xml: &mut Xml) -> Answer<()> {
    let (arn, session) = (query.require("RoleArn")?, query.require("RoleSessionName")?);
    let parts = arn.strip_prefix("arn:aws:iam::").and_then(|rest| rest.split_once(":role/"));
    let (account, role) =
        parts.ok_or_else(|| Refusal::new("ValidationError", format!("{arn} is invalid")))?;
    let trusted = match world.accounts.get(account).map(|account| &account.trust) {
        Some(Trust::AnyRole) => true,
        Some(Trust::Role { name, external_id }) => {
            name == role
                && external_id.as_deref().is_none_or(|id| query.get("ExternalId") == Some(id))
        }
        Some(Trust::Denied) | None => false,
    };
    if !trusted {
        let message =
            format!("User is not authorized to perform: sts:AssumeRole on resource: {arn}");
        return Err(Refusal::new("AccessDenied", message));
    }
    let life = SignedDuration::from_secs(query.number("DurationSeconds")?.unwrap_or(3600));
    xml.within("Credentials", |xml| {
        xml.text("AccessKeyId", &Sim::access_key(account));
        xml.text("SecretAccessKey", "simulated-secret");
        xml.text("SessionToken", "simulated-session-token");
        xml.text("Expiration", &format!("{:.0}", Timestamp::now() + life));
    });
    xml.within("AssumedRoleUser", |xml| {
        xml.text("Arn", &format!("arn:aws:sts::{account}:assumed-role/{role}/{session}"));
        xml.text("AssumedRoleId", &format!("AROASIMULATED:{session}"));
    });
    Ok(())
}
