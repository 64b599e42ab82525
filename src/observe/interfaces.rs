//! Shares the listing of a VPC's interfaces among its clusters. It is the largest read that a pass makes.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::{Arc, Weak};

use tokio::sync::Mutex;

use crate::aws::Reply;
use crate::model::{Interface, VpcId};

/// The VPCs that a listing is of. `None` for the whole region.
type Vpcs = Option<Vec<VpcId>>;

#[derive(Debug, Default)]
pub(super) struct InterfaceListings {
    begun: Cell<Mark>,
    /// Whoever holds a lock is making the next listing.
    last: RefCell<BTreeMap<Vpcs, Rc<Mutex<Option<Listing>>>>>,
}

/// A moment, as the number of listings that had begun by then.
pub(super) type Mark = u64;

#[derive(Debug)]
struct Listing {
    began: Mark,
    /// Only snapshots keep it in memory.
    reply: Reply<Weak<Vec<Interface>>>,
}

impl InterfaceListings {
    pub fn now(&self) -> Mark {
        self.begun.get()
    }

    /// A listing that began no earlier than `since`: another cluster's, or else the one that `list` makes.
    pub async fn get(
        &self,
        vpcs: Vpcs,
        since: Mark,
        list: impl Future<Output = Reply<Vec<Interface>>>,
    ) -> Reply<Arc<Vec<Interface>>> {
        let cell = Rc::clone(self.last.borrow_mut().entry(vpcs).or_default());
        let mut kept = cell.lock().await;
        if let Some(listing) = kept.as_ref().filter(|listing| listing.began >= since)
            && let Some(interfaces) = listing.reply.clone()?.upgrade()
        {
            return Ok(interfaces);
        }
        let began = self.begun.replace(self.now() + 1);
        let reply = list.await.map(Arc::new);
        *kept = Some(Listing {
            began,
            reply: reply.as_ref().map(Arc::downgrade).map_err(Clone::clone),
        });
        reply
    }
}
