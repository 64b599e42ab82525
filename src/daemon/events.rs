//! Takes messages off the queue, and passes each on as a hint.

use std::cell::RefCell;
use std::convert::Infallible;
use std::time::Duration;

use futures::join;
use tokio::time::sleep;

use super::fleet_status::Ledger;
use super::hint::Hint;
use super::timing::Backoff;
use crate::aws::{Queue, QueueUrl};
use crate::config::Config;
use crate::model::{Code, Failure, Finding};
use crate::reconcile::Fleet;

/// The scale of the pauses after failures.
const RETRY: Duration = Duration::from_secs(1);

pub async fn listen(
    fleet: &Fleet,
    config: &Config,
    url: &QueueUrl,
    ledger: &RefCell<Ledger>,
    take: impl Fn(Option<Hint>),
) -> Infallible {
    let mut backoff = Backoff::default();
    ledger.borrow_mut().listening();
    loop {
        // The passes report a failure to sign in.
        if let Ok(queue) = fleet.queue(config, url).await {
            let worked = || {
                backoff.reset();
                ledger.borrow_mut().queue_stands(None);
            };
            let failure = poll(&queue, &take, worked).await;
            ledger.borrow_mut().queue_stands(Some(warning(url, &failure)));
        }
        sleep(backoff.failed(RETRY)).await;
    }
}

/// Messages are deleted before their passes have run: if the process ends meanwhile, the next
/// leader starts by looking at everything.
async fn poll(queue: &Queue, take: impl Fn(Option<Hint>), mut worked: impl FnMut()) -> Failure {
    let mut taken = Vec::new();
    loop {
        let had_some = !taken.is_empty();
        let (deleted, received) = join!(queue.delete(taken), async {
            let messages = queue.receive().await?;
            for message in &messages {
                take(Hint::parse(&message.body));
            }
            Ok(messages)
        });
        taken = match deleted.and(received) {
            Ok(messages) => messages,
            Err(failure) => return failure,
        };
        // Until some have been deleted, messages that arrive do not show that all is well.
        if had_some || taken.is_empty() {
            worked();
        }
    }
}

fn warning(url: &QueueUrl, failure: &Failure) -> Finding {
    let message = format!("the queue {url} fails, so drift may wait for the timer: {failure}");
    Finding::new(Code::EventsQueue, message)
        .fix("check the URL, and the policy against `nodegate iam-policy --events-queue URL`")
}
