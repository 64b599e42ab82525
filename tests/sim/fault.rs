//! Faults to inject: which calls, then what happens to them.
//!
//! ```ignore
//! sim.inject(Fault::on("ec2:Revoke*").error("UnauthorizedOperation"));
//! sim.inject(Fault::on("eks:*").account("222222222222").times(3).throttle());
//! sim.inject(Fault::on("ec2:DescribeSecurityGroupRules").nth(2).empty());
//! sim.inject(Fault::on("ec2:Authorize*").nth(1).before(move |world, _| { world.home()… }));
//! let hang = sim.inject(Fault::on("ec2:Authorize*").mentioning(&group).hang());
//! wait_until("the write", || hang.hits() > 0);
//! hang.lift();
//! ```

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::watch;
use wildmatch::WildMatch;

use super::paging::Lie;
use super::{Call, Refusal, World};

type Hook = Arc<dyn Fn(&mut World, &Call) + Send + Sync>;
type Test = Box<dyn Fn(&Call) -> bool + Send>;

pub struct Fault {
    tests: Vec<Test>,
    /// Which of the matching calls it strikes, from 1.
    turns: RangeInclusive<usize>,
    matched: usize,
    pub(super) effect: Effect,
    pub(super) handle: Injected,
}

#[derive(Clone)]
pub(super) enum Effect {
    Nothing,
    Refuse(Refusal),
    Throttle,
    Hang,
    HangAfter,
    LoseReply,
    /// `Sim::inject` fills in the world as it is then.
    Stale(Option<Arc<World>>),
    Lie(Lie),
    Before(Hook),
    After(Hook),
}

/// Which calls. Without `nth`, `times` or `starting_at`, every one that matches.
impl Fault {
    /// An IAM action or a glob: `ec2:Authorize*`, `eks:*`, `*`. With no effect, it only counts.
    pub fn on(action: &str) -> Self {
        let action = WildMatch::new(action);
        let handle = Injected { hits: Arc::default(), lifted: watch::Sender::new(false) };
        Self {
            tests: Vec::new(),
            turns: 1..=usize::MAX,
            matched: 0,
            effect: Effect::Nothing,
            handle,
        }
        .when(move |call| action.matches(&call.action))
    }

    pub fn on_writes() -> Self {
        Self::on("*").when(Call::is_write)
    }

    pub fn account(self, account: &str) -> Self {
        let account = account.to_owned();
        self.when(move |call| call.account == account)
    }

    pub fn region(self, region: &str) -> Self {
        let region = region.to_owned();
        self.when(move |call| call.region == region)
    }

    /// Calls in which some parameter has this value: a group's id, a cluster's name, a network.
    pub fn mentioning(self, value: &str) -> Self {
        let value = value.to_owned();
        self.when(move |call| call.mentions(&value))
    }

    pub fn when(mut self, test: impl Fn(&Call) -> bool + Send + 'static) -> Self {
        self.tests.push(Box::new(test));
        self
    }

    /// Only this one of the matching calls, counted from 1.
    pub fn nth(self, nth: usize) -> Self {
        Self { turns: nth..=nth, ..self }
    }

    /// This one and all after it.
    pub fn starting_at(self, nth: usize) -> Self {
        Self { turns: nth..=usize::MAX, ..self }
    }

    /// This many in a row.
    pub fn times(self, times: usize) -> Self {
        let first = *self.turns.start();
        Self { turns: first..=first + times - 1, ..self }
    }
}

/// What happens.
impl Fault {
    /// An error reply, with the HTTP status that AWS gives that code.
    pub fn error(self, code: &str) -> Self {
        self.error_saying(code, "The simulator was told to refuse this call.")
    }

    pub fn error_saying(self, code: &str, message: &str) -> Self {
        self.causing(Effect::Refuse(Refusal::new(code, message)))
    }

    /// The service's own throttling error.
    pub fn throttle(self) -> Self {
        self.causing(Effect::Throttle)
    }

    /// The call waits until the fault is lifted, and then goes on if its client is still there.
    pub fn hang(self) -> Self {
        self.causing(Effect::Hang)
    }

    /// The call takes effect, and its reply waits until the fault is lifted.
    pub fn hang_after(self) -> Self {
        self.causing(Effect::HangAfter)
    }

    /// The call takes effect, and the connection closes without a reply.
    pub fn lose_reply(self) -> Self {
        self.causing(Effect::LoseReply)
    }

    /// A read is answered from the world as it was when this fault was injected.
    pub fn stale(self) -> Self {
        self.causing(Effect::Stale(None))
    }

    /// A listing lacks half of its items.
    pub fn short(self) -> Self {
        self.causing(Effect::Lie(Lie::Short))
    }

    pub fn empty(self) -> Self {
        self.causing(Effect::Lie(Lie::Empty))
    }

    /// A listing lacks the item with this id or name.
    pub fn without(self, id: &str) -> Self {
        self.causing(Effect::Lie(Lie::Without(id.into())))
    }

    pub fn repeat_token(self) -> Self {
        self.causing(Effect::Lie(Lie::RepeatedToken))
    }

    /// Looks at or changes the world just before the call. The hook must not use the `Sim`.
    pub fn before(self, hook: impl Fn(&mut World, &Call) + Send + Sync + 'static) -> Self {
        self.causing(Effect::Before(Arc::new(hook)))
    }

    /// The same, after the call has taken effect and before any other does.
    pub fn after(self, hook: impl Fn(&mut World, &Call) + Send + Sync + 'static) -> Self {
        self.causing(Effect::After(Arc::new(hook)))
    }

    fn causing(self, effect: Effect) -> Self {
        Self { effect, ..self }
    }

    pub(super) fn strikes(&mut self, call: &Call) -> bool {
        if *self.handle.lifted.borrow() || !self.tests.iter().all(|test| test(call)) {
            return false;
        }
        self.matched += 1;
        self.turns.contains(&self.matched)
    }
}

/// A fault in force. Dropping this leaves it in force.
#[derive(Clone)]
pub struct Injected {
    hits: Arc<AtomicUsize>,
    lifted: watch::Sender<bool>,
}

impl Injected {
    /// How many calls it has struck.
    pub fn hits(&self) -> usize {
        self.hits.load(Ordering::SeqCst)
    }

    /// Ends the fault, and lets the calls that it holds go on.
    pub fn lift(&self) {
        self.lifted.send_replace(true);
    }

    pub(super) fn count_hit(&self) {
        self.hits.fetch_add(1, Ordering::SeqCst);
    }

    pub(super) async fn until_lifted(&self) {
        self.lifted.subscribe().wait_for(|lifted| *lifted).await.ok();
    }
}
