//! The SQS queue that EventBridge fills.

use std::fmt;
use std::str::FromStr;

use aws_sdk_sqs::types::DeleteMessageBatchRequestEntry;

use super::caller::Caller;
use super::settings::{Settings, client};
use super::{Api, Reply};
use crate::model::Region;

/// A long poll must end well within the timeout of an attempt.
const WAIT_SECONDS: i32 = 15;
/// A poll that a reload has left behind can still take a message, which comes back after this.
const VISIBILITY_SECONDS: i32 = 10;
/// The most that SQS gives or deletes in a call.
const BATCH: i32 = 10;

/// `https://sqs.REGION.amazonaws.com/ACCOUNT/NAME`. Calls go to the SDK's endpoint for that region,
/// and never to the host as it is written.
#[derive(Clone, Debug)]
pub struct QueueUrl {
    text: String,
    /// `None` if the host names none.
    region: Option<Region>,
    account: String,
    name: String,
}

impl FromStr for QueueUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected a queue's URL, such as https://sqs.us-east-1.amazonaws.com/111122223333/nodegate";
        let parts: Vec<_> = text.trim().split('/').collect();
        let ["https:" | "http:", "", host, account, name] = parts[..] else { return Err(EXPECTED) };
        let is_account = account.len() == 12 && account.bytes().all(|it| it.is_ascii_digit());
        let is_name = |it: u8| it.is_ascii_alphanumeric() || b"-_.".contains(&it);
        if !is_account || name.is_empty() || !name.bytes().all(is_name) {
            return Err(EXPECTED);
        }
        let region = host.split('.').skip_while(|label| !label.starts_with("sqs")).nth(1);
        Ok(Self {
            text: text.trim().into(),
            region: region.map(Region::new),
            account: account.into(),
            name: name.into(),
        })
    }
}

impl fmt::Display for QueueUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl QueueUrl {
    pub(super) fn arn(&self) -> String {
        let region = self.region.as_ref().map_or("*", Region::as_str);
        format!("arn:*:sqs:{region}:{}:{}", self.account, self.name)
    }
}

pub struct Message {
    pub body: String,
    receipt: Option<String>,
}

pub struct Queue {
    url: QueueUrl,
    sqs: aws_sdk_sqs::Client,
    caller: Caller,
}

impl Queue {
    pub(super) fn new(settings: &Settings, url: &QueueUrl, caller: Caller) -> Self {
        let region = url.region.as_ref().unwrap_or(&settings.home).to_string();
        let sdk = settings.sdk.to_builder().region(aws_config::Region::new(region)).build();
        Self { url: url.clone(), sqs: client!(aws_sdk_sqs, settings, &sdk), caller }
    }

    /// Waits for messages, and gives none if none has come after a while.
    pub async fn receive(&self) -> Reply<Vec<Message>> {
        let request =
            self.sqs.receive_message().queue_url(&self.url.text).max_number_of_messages(BATCH);
        let request =
            request.wait_time_seconds(WAIT_SECONDS).visibility_timeout(VISIBILITY_SECONDS);
        let reply = self.caller.call(Api::ReceiveMessage, request.send()).await?;
        let messages = reply.messages.into_iter().flatten();
        Ok(messages
            .map(|it| Message { body: it.body.unwrap_or_default(), receipt: it.receipt_handle })
            .collect())
    }

    /// Makes the two calls so that every message stays in the queue, and visible.
    pub async fn try_out(&self) -> [(Api, Reply<()>); 2] {
        let request = self.sqs.receive_message().queue_url(&self.url.text);
        let request = request.wait_time_seconds(1).visibility_timeout(0);
        let received = self.caller.call(Api::ReceiveMessage, request.send()).await.map(drop);
        // IAM judges the call. A receipt that SQS never gave fails only its own entry.
        let unknown = Message { body: String::new(), receipt: Some("nodegate-doctor".into()) };
        [(Api::ReceiveMessage, received), (Api::DeleteMessage, self.delete(vec![unknown]).await)]
    }

    /// One that SQS fails to delete comes again, which costs a read at the most.
    pub async fn delete(&self, messages: Vec<Message>) -> Reply<()> {
        let entry = |(place, message): (usize, Message)| {
            let entry = DeleteMessageBatchRequestEntry::builder().id(place.to_string());
            entry.set_receipt_handle(message.receipt).build().ok()
        };
        let entries: Vec<_> = messages.into_iter().enumerate().filter_map(entry).collect();
        if entries.is_empty() {
            return Ok(());
        }
        let request =
            self.sqs.delete_message_batch().queue_url(&self.url.text).set_entries(Some(entries));
        self.caller.call(Api::DeleteMessage, request.send()).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_region_comes_from_the_host() {
        for (url, arn) in [
            (
                "https://sqs.eu-west-1.amazonaws.com/111122223333/q",
                Some("eu-west-1:111122223333:q"),
            ),
            (
                "https://vpce-1.sqs.cn-north-1.vpce.amazonaws.com.cn/111122223333/q.fifo",
                Some("cn-north-1:111122223333:q.fifo"),
            ),
            ("http://127.0.0.1:5000/111122223333/q", Some("*:111122223333:q")),
            ("https://sqs.eu-west-1.amazonaws.com/111122223333/*", None),
            ("arn:aws:sqs:eu-west-1:111122223333:q", None),
        ] {
            let parsed = url.parse::<QueueUrl>().ok().map(|it| it.arn());
            assert_eq!(parsed, arn.map(|it| format!("arn:*:sqs:{it}")));
        }
    }
}
