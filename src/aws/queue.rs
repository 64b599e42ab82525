//! The SQS queue through which EventBridge tells the daemon of changes in AWS.

use std::fmt;
use std::str::FromStr;

use aws_sdk_sqs::types::DeleteMessageBatchRequestEntry;

use super::caller::Caller;
use super::settings::{Settings, client};
use super::{Api, Reply};
use crate::model::Region;

/// A long poll must end well within `ATTEMPT_TIMEOUT`.
const WAIT_SECONDS: i32 = 15;
/// A poll that was abandoned at a reload can still receive a message. The message becomes visible
/// again after this time, so it is kept short.
const VISIBILITY_SECONDS: i32 = 10;
/// The most messages that SQS returns or deletes in one call.
const BATCH_SIZE: i32 = 10;

/// `https://sqs.REGION.amazonaws.com/ACCOUNT/NAME`. The host is only used to find the region. Calls
/// go to the SDK's endpoint for that region.
#[derive(Clone, Debug)]
pub struct QueueUrl {
    text: String,
    /// `None` if the host does not name a region.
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
        let is_account = account.len() == 12 && account.bytes().all(|byte| byte.is_ascii_digit());
        let is_name = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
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

    /// Long-polls for messages. The result is empty if none arrives within `WAIT_SECONDS`.
    pub async fn receive(&self) -> Reply<Vec<Message>> {
        let request =
            self.sqs.receive_message().queue_url(&self.url.text).max_number_of_messages(BATCH_SIZE);
        let request =
            request.wait_time_seconds(WAIT_SECONDS).visibility_timeout(VISIBILITY_SECONDS);
        let reply = self.caller.call(Api::ReceiveMessage, request.send()).await?;
        let messages = reply.messages.into_iter().flatten();
        Ok(messages
            .map(|message| Message {
                body: message.body.unwrap_or_default(),
                receipt: message.receipt_handle,
            })
            .collect())
    }

    /// Tests both IAM permissions for `doctor`, without deleting or hiding any message.
    pub async fn check_permissions(&self) -> [(Api, Reply<()>); 2] {
        let request = self.sqs.receive_message().queue_url(&self.url.text);
        let request = request.wait_time_seconds(1).visibility_timeout(0);
        let received = self.caller.call(Api::ReceiveMessage, request.send()).await.map(drop);
        // IAM checks the call as a whole. A made-up receipt handle then fails only its own batch
        // entry.
        let unknown = Message { body: String::new(), receipt: Some("nodegate-doctor".into()) };
        [(Api::ReceiveMessage, received), (Api::DeleteMessage, self.delete(vec![unknown]).await)]
    }

    /// Failures of single entries are ignored. The message is delivered again, which costs at most
    /// one extra read.
    pub async fn delete(&self, messages: Vec<Message>) -> Reply<()> {
        let entry = |(index, message): (usize, Message)| {
            let entry = DeleteMessageBatchRequestEntry::builder().id(index.to_string());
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
            let parsed = url.parse::<QueueUrl>().ok().map(|url| url.arn());
            assert_eq!(parsed, arn.map(|tail| format!("arn:*:sqs:{tail}")));
        }
    }
}
