//! Receives AWS events from the SQS queue, and passes each on as a [`Hint`].

use std::cell::RefCell;
use std::convert::Infallible;
use std::time::Duration;

use futures::join;
use tokio::time::sleep;

use super::fleet_status::FleetStatus;
use super::hint::Hint;
use super::timing::Backoff;
use crate::aws::{Queue, QueueUrl};
use crate::config::Config;
use crate::model::{Code, Failure, Finding};
use crate::reconcile::Fleet;

/// The delay after the first failure. It doubles with each further one.
const FIRST_RETRY: Duration = Duration::from_secs(1);

/// Polls the queue forever. `on_message` gets `None` for a message that is not an event.
pub async fn listen(
    fleet: &Fleet,
    config: &Config,
    url: &QueueUrl,
    status: &RefCell<FleetStatus>,
    on_message: impl Fn(Option<Hint>),
) -> Infallible {
    let mut backoff = Backoff::default();
    status.borrow_mut().record_polling_started();
    loop {
        // A failure to sign in is ignored here, because the passes report it.
        if let Ok(queue) = fleet.queue(config, url).await {
            let on_success = || {
                backoff.reset();
                status.borrow_mut().set_queue_warning(None);
            };
            let failure = poll(&queue, &on_message, on_success).await;
            status.borrow_mut().set_queue_warning(Some(warning(url, &failure)));
        }
        sleep(backoff.next_delay(FIRST_RETRY)).await;
    }
}

/// Receives and deletes messages until a call fails.
///
/// Messages are deleted before their passes have run. That is safe: if the process dies in between,
/// the next leader starts with a pass over everything.
async fn poll(
    queue: &Queue,
    on_message: impl Fn(Option<Hint>),
    mut on_success: impl FnMut(),
) -> Failure {
    let mut to_delete = Vec::new();
    loop {
        let is_deleting = !to_delete.is_empty();
        let (deleted, received) = join!(queue.delete(to_delete), async {
            let messages = queue.receive().await?;
            for message in &messages {
                on_message(Hint::parse(&message.body));
            }
            Ok(messages)
        });
        to_delete = match deleted.and(received) {
            Ok(messages) => messages,
            Err(failure) => return failure,
        };
        // The role may be allowed to receive but not to delete. So the queue only counts as working
        // once a delete has succeeded, or if there is nothing to delete.
        if is_deleting || to_delete.is_empty() {
            on_success();
        }
    }
}

fn warning(url: &QueueUrl, failure: &Failure) -> Finding {
    let message = format!(
        "the queue {url} cannot be used, so drift may last until the next scheduled pass: {failure}"
    );
    Finding::new(Code::EventsQueue, message)
        .fix("check the URL, and the policy against `nodegate iam-policy --events-queue URL`")
}
