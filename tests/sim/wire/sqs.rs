//! SQS: the one queue. A message that is not deleted never comes back.

use serde_json::{Value, json};

use crate::sim::events::{QUEUE, Queue};
use crate::sim::{Answer, Call, Refusal};

pub fn answer(queue: &mut Queue, call: &Call) -> Answer<Value> {
    if call.param("QueueUrl") != Some(QUEUE) {
        return Err(Refusal::new("QueueDoesNotExist", "The specified queue does not exist."));
    }
    match call.operation() {
        "ReceiveMessage" => {
            let most =
                super::page_size(call.param("MaxNumberOfMessages"), 10, "InvalidParameterValue")?;
            if call.param("VisibilityTimeout") == Some("0") {
                let seen =
                    queue.waiting.front().map(|it| json!({"ReceiptHandle": "0", "Body": it}));
                return Ok(json!({"Messages": Vec::from_iter(seen)}));
            }
            let take = |_| {
                let body = queue.waiting.pop_front()?;
                queue.receipts += 1;
                queue.taken.insert(queue.receipts.to_string(), body.clone());
                Some(json!({"ReceiptHandle": queue.receipts.to_string(), "Body": body}))
            };
            Ok(json!({"Messages": (0..most.unwrap()).map_while(take).collect::<Vec<_>>()}))
        }
        "DeleteMessage" => {
            let entries: Vec<Value> = serde_json::from_str(call.param("Entries").unwrap()).unwrap();
            for entry in &entries {
                queue.taken.remove(entry["ReceiptHandle"].as_str().unwrap());
            }
            let ids: Vec<_> = entries.iter().map(|entry| json!({"Id": entry["Id"]})).collect();
            Ok(json!({"Successful": ids, "Failed": []}))
        }
        _ => Err(super::unknown(call)),
    }
}
