//! The line between one pass and the world. Every call waits for its turn before it takes effect and
//! again before it returns, and here the faults strike.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use fastrand::Rng;
use nodegate::aws::{Reply, Token};
use nodegate::model::Failure;

use super::checks::{self, Case};
use super::history::Faults;
use super::pass::{Attempt, Pass};
use super::stage::{Break, Stage};
use super::timeline::Version;
use super::write::Write;
use crate::sim::kubernetes::Kubernetes;
use crate::sim::paging::{Lie, Pager};
use crate::sim::{Answer, Interface, Refusal, Region, Rule};

const ERRORS: [&str; 4] =
    ["InternalError", "RequestLimitExceeded", "UnauthorizedOperation", "Timeout"];
const KUBERNETES_ERRORS: [&str; 4] = ["Unauthorized", "Forbidden", "Expired", "Timeout"];
const A_DAY: u64 = 86_400_000;
const LIST_RULES: &str = "ec2:DescribeSecurityGroupRules";

pub struct Line {
    owner: Rc<str>,
    pub stage: Rc<RefCell<Stage>>,
    pub pass: RefCell<Pass>,
    /// Each interface that has been read by itself, and not written since.
    pub interface_reads: RefCell<BTreeMap<String, Interface>>,
    /// Those that last for a while are taken out as they end.
    faults: RefCell<Faults>,
    rng: RefCell<Rng>,
    /// The state of the world at the pass's first write.
    first_write: RefCell<Option<Version>>,
}

pub struct Read<'a> {
    pub action: &'static str,
    /// `Some` for a listing.
    pub token: Option<&'a Token>,
}

/// What is done to the answer to one read.
#[derive(Default)]
struct Distortion {
    /// It is answered from this earlier state of the world.
    as_of: Option<Version>,
    lie: Option<Lie>,
    /// It was never the truth while the pass ran.
    is_false: bool,
}

impl Line {
    pub fn new(stage: &Rc<RefCell<Stage>>, pass: Pass, faults: Faults, rng: Rng) -> Self {
        Self {
            owner: pass.declared.owner.as_str().into(),
            stage: Rc::clone(stage),
            pass: RefCell::new(pass),
            interface_reads: RefCell::default(),
            faults: RefCell::new(faults),
            rng: RefCell::new(rng),
            first_write: RefCell::default(),
        }
    }

    pub async fn wait(&self, milliseconds: u64) {
        Stage::wait(&self.stage, &self.owner, milliseconds).await;
    }

    /// Counts a call, and waits for its turn.
    async fn start(&self, action: &'static str) -> Reply<()> {
        let broken = {
            let stage = &mut *self.stage.borrow_mut();
            let position = stage.calls.len();
            stage.calls.push(action);
            stage.broken.filter(|(nth, _)| *nth == position).map(|(_, how)| how)
        };
        self.wait(if broken == Some(Break::Hang) { A_DAY } else { 0 }).await;
        broken.map_or(Ok(()), |_| Err(Failure::from_reply(action, "InternalError", "injected")))
    }

    fn strikes(&self, percent: Option<u8>) -> bool {
        percent.is_some_and(|percent| self.rng.borrow_mut().u8(..100) < percent)
    }

    pub fn lies(&self) -> bool {
        self.strikes(self.faults.borrow().lies)
    }

    /// Also says whether the answer is true.
    pub async fn read<T>(
        &self,
        read: Read<'_>,
        answer: impl FnOnce(&Region, &Pager) -> Answer<T>,
    ) -> (Reply<T>, bool) {
        if let Err(failure) = self.start(read.action).await {
            return (Err(failure), true);
        }
        let (answer, is_true) = self.answer(&read, answer);
        self.wait(0).await;
        (
            answer.map_err(|refusal| {
                Failure::from_reply(read.action, &refusal.code, &refusal.message)
            }),
            is_true,
        )
    }

    fn answer<T>(
        &self,
        read: &Read,
        answer: impl FnOnce(&Region, &Pager) -> Answer<T>,
    ) -> (Answer<T>, bool) {
        let stage = &mut *self.stage.borrow_mut();

        let (owner, action) = (&self.owner, read.action);
        if let Some(refusal) = self.injected_error(action) {
            stage.log(|| format!("{owner}: {action} FAILS: {}", refusal.code));
            stage.reach("a read fails");
            self.pass.borrow_mut().has_had_a_failure = true;
            return (Err(refusal), true);
        }
        let Distortion { as_of, lie, is_false } = self.distortion(stage, read);
        let earlier = as_of.map(|version| stage.aws.at(version));
        stage.log(|| {
            let age = as_of.map(|version| format!(" STALE, from v{version}")).unwrap_or_default();
            let lie = lie.as_ref().map(|lie| format!(" LIE: {lie:?}")).unwrap_or_default();
            format!("{owner}: reads {action}{age}{lie}")
        });
        let faults = self.faults.borrow();
        let pager = Pager {
            token: read.token.cloned().flatten(),
            salt: self.rng.borrow_mut().u64(..),
            longest: faults.longest_page,
            empty_pages: faults.empty_pages,
            lie,
        };
        (answer(earlier.as_ref().unwrap_or(stage.aws.now()), &pager), !is_false)
    }

    fn distortion(&self, stage: &mut Stage, read: &Read) -> Distortion {
        let (faults, pass) = (&mut *self.faults.borrow_mut(), &mut *self.pass.borrow_mut());
        // A launch template's version never changes.
        let is_template = read.action.contains("LaunchTemplate");
        let is_ec2 = read.action.starts_with("ec2:") && !is_template;
        if pass.has_listed_rules() {
            faults.stale_start = None;
        }
        if let Some(changes) = faults.stale_start {
            pass.was_lied_to = true;
            stage.reach("a pass starts on stale reads");
            let as_of = is_ec2.then(|| pass.started.saturating_sub(changes));
            return Distortion { as_of, lie: None, is_false: is_ec2 };
        }
        if let (Some(version), Some(reads @ 1..), true) =
            (*self.first_write.borrow(), &mut faults.lag, is_ec2)
        {
            *reads -= 1;
            stage.reach("reads lag behind a write");
            return Distortion { as_of: Some(version), ..Distortion::default() };
        }
        // The listing of groups gives this away, so it may go on for the whole pass.
        if faults.short_rules && read.action == LIST_RULES {
            return Distortion { as_of: None, lie: Some(Lie::Short), is_false: true };
        }
        if !self.strikes(faults.lies) || is_template {
            return Distortion::default();
        }
        let rng = &mut *self.rng.borrow_mut();
        let lie = rng
            .choice([None, Some(Lie::Short), Some(Lie::Empty), Some(Lie::RepeatedToken)])
            .flatten();
        match lie.filter(|_| read.token.is_some()) {
            lie @ Some(Lie::RepeatedToken) => {
                stage.reach("a page token is repeated");
                Distortion { lie, ..Distortion::default() }
            }
            _ if !checks::may_be_lied_to(pass) => Distortion::default(),
            lie => {
                pass.was_lied_to = true;
                stage.reach(if lie.is_some() {
                    "a listing is short or empty"
                } else {
                    "a read is stale"
                });
                let as_of =
                    lie.is_none().then(|| stage.aws.version().saturating_sub(rng.usize(1..30)));
                Distortion { as_of, lie, is_false: true }
            }
        }
    }

    fn injected_error(&self, action: &str) -> Option<Refusal> {
        let faults = self.faults.borrow();
        let code = match &faults.outage {
            Some(outage) if action.starts_with(outage) => "UnauthorizedOperation",
            _ if self.strikes(faults.errors) => self.rng.borrow_mut().choice(ERRORS)?,
            _ => return None,
        };
        Some(Refusal::new(code, "injected"))
    }

    /// An API server's listings are consistent, so it may fail or hang, but does not lie. `namespace` is given if
    /// the request is about one Service.
    pub async fn ask_kubernetes(
        &self,
        (cluster, resource, namespace): (&str, &'static str, Option<&str>),
        answer: impl FnOnce(&Kubernetes) -> Answer<String>,
    ) -> Answer<String> {
        let has_started = self.start("kubernetes").await.is_ok();
        let (action, owner) = (format!("kubernetes:{resource}"), &self.owner);
        let code = self
            .injected_error(&action)
            .map(|_| self.rng.borrow_mut().choice(KUBERNETES_ERRORS).unwrap());
        let answer = {
            let (stage, pass) = (&mut *self.stage.borrow_mut(), &mut *self.pass.borrow_mut());
            stage.log(|| {
                format!("{owner}: reads {action} of {cluster} {}", code.unwrap_or_default())
            });
            if let Some(code) = code.or((!has_started).then_some("InternalError")) {
                stage.reach("an API server fails");
                pass.has_had_a_failure = true;
                pass.unread.insert((cluster.into(), resource));
                Err(Refusal::new(code, "injected"))
            } else {
                let kubernetes = &stage.aws.now().clusters[cluster].kubernetes;
                pass.note_objects((cluster, resource, namespace), kubernetes);
                answer(kubernetes)
            }
        };
        self.wait(if code == Some("Timeout") { 10_000 } else { 0 }).await;
        answer
    }

    pub async fn write(&self, write: Write) -> Reply<(Vec<Rule>, String)> {
        self.start(write.action()).await?;
        let (mut answer, is_lost, index) = {
            let (stage, pass) = (&mut *self.stage.borrow_mut(), &mut *self.pass.borrow_mut());
            if !stage.is_a_copy {
                let read_before =
                    write.interface().and_then(|id| self.interface_reads.borrow_mut().remove(id));
                let verdict = checks::write(&Case { stage, pass }, &write, read_before.as_ref());
                stage.judge(verdict.map_err(|why| format!("{why} ({}: {write})", self.owner)));
            }
            self.first_write.borrow_mut().get_or_insert(stage.aws.version());
            let answer = match self.injected_error(write.action()) {
                Some(refusal) => Err(refusal),
                None if stage.is_a_copy => checks::apply_to_copy(&mut stage.aws, &write),
                None => stage.aws.apply(&write),
            };
            let is_lost = answer.is_ok() && self.strikes(self.faults.borrow().lost_replies);
            log_write(stage, pass, &write, &answer, if is_lost { ", REPLY LOST" } else { "" });
            let applied = answer.as_ref().ok().map(|(rules, _)| rules.clone());
            pass.writes.push(Attempt {
                write: write.clone(),
                applied,
                error: None,
                in_doubt: false,
            });
            (answer, is_lost, pass.writes.len() - 1)
        };
        self.wait(0).await;
        let (stage, pass) = (&mut *self.stage.borrow_mut(), &mut *self.pass.borrow_mut());
        if is_lost && self.rng.borrow_mut().bool() {
            stage.reach("a reply is lost for good");
            answer = Err(Refusal::new("Timeout", "no reply"));
        } else if is_lost {
            stage.reach("a reply is lost, and the call is sent again");
            answer = stage.aws.apply(&write);
            log_write(stage, pass, &write, &answer, " (sent again)");
        }
        answer.map_err(|Refusal { code, message }| {
            pass.has_had_a_failure = true;
            let in_doubt = is_lost || code == "Timeout";
            if matches!(write, Write::Authorize { .. }) && message == "injected" {
                stage.reach("an add fails");
            }
            let failure = Failure::from_reply(write.action(), &code, &message);
            (pass.writes[index].error, pass.writes[index].in_doubt) = (Some(code), in_doubt);
            Failure { maybe_applied: in_doubt, ..failure }
        })
    }
}

fn log_write(
    stage: &mut Stage,
    pass: &Pass,
    write: &Write,
    answer: &Answer<(Vec<Rule>, String)>,
    note: &str,
) {
    stage.log(|| {
        let outcome = match answer {
            Ok((rules, group)) => {
                let rules: Vec<_> =
                    rules.iter().map(|it| format!("{} `{}`", it.id, it.permission)).collect();
                format!("done {group}{}", rules.join(", "))
            }
            Err(refusal) => format!("REFUSED: {}", refusal.code),
        };
        format!("{}: WRITES {write}: {outcome}{note}", pass.declared.owner)
    });
}
