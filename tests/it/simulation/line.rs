//! The line between one pass and the world. Every call waits for the scheduler before it takes
//! effect and again before it returns, and here the faults strike.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use nodegate::aws::{Reply, Token};
use nodegate::model::Failure;

use super::pass::{Attempt, Machines, Mode, Pass, Source, is_refusal};
use super::stage::Stage;
use super::timeline::Version;
use super::write::Write;
use super::{chance, oracle, packets, pick};
use crate::sim::paging::{Lie, Pager};
use crate::sim::{Answer, Refusal, Region, Rule};

const ERRORS: [&str; 4] =
    ["InternalError", "RequestLimitExceeded", "UnauthorizedOperation", "Timeout"];

pub struct Line {
    pub owner: usize,
    pub stage: Rc<RefCell<Stage>>,
    pub pass: RefCell<Pass>,
    spells: RefCell<Spells>,
}

/// Faults that last for more than a call.
#[derive(Default)]
struct Spells {
    /// Actions that begin like this fail throughout the pass.
    outage: Option<&'static str>,
    /// Every listing of rules is cut. The listing of groups gives that away, so it may go on.
    cut_rules: Option<Lie>,
    /// EC2 answers the pass's first look at it from before the pass began.
    stale_start: Option<Version>,
    /// For so many reads after the pass's first write, EC2 shows nothing new.
    lag: usize,
}

pub struct Read<'a> {
    pub action: &'static str,
    pub sources: Vec<Source>,
    /// `Some` for a listing.
    pub token: Option<&'a Token>,
}

impl Line {
    pub fn new(owner: usize, stage: &Rc<RefCell<Stage>>, pass: Pass) -> Self {
        let Stage { rng, weather, .. } = &mut *stage.borrow_mut();
        let outages = [
            "ec2:Authorize",
            "ec2:AuthorizeSecurityGroupEgress",
            "ec2:Revoke",
            "ec2:CreateTags",
            "ec2:ModifyNetwork",
            "ec2:DescribeLaunch",
            "ec2:DescribeInstances",
        ];
        let spells = Spells {
            outage: chance(rng, weather.outages).then(|| pick(rng, &outages)),
            cut_rules: chance(rng, weather.lies).then(|| pick(rng, &[Lie::Short, Lie::Empty])),
            stale_start: chance(rng, weather.lag / 2)
                .then(|| pass.started.saturating_sub(rng.usize(1..20))),
            lag: if chance(rng, weather.lag) { rng.usize(1..12) } else { 0 },
        };
        Self {
            owner,
            stage: Rc::clone(stage),
            pass: RefCell::new(pass),
            spells: RefCell::new(spells),
        }
    }

    pub async fn wait(&self, milliseconds: u64) {
        Stage::wait(&self.stage, self.owner, milliseconds).await;
        self.pass.borrow_mut().turns += 1;
    }

    pub async fn read<T>(
        &self,
        read: Read<'_>,
        answer: impl FnOnce(&Region, &Pager) -> Answer<T>,
    ) -> Reply<T> {
        self.wait(0).await;
        let (answer, is_whole) = self.answer(&read, answer);
        self.wait(0).await;
        if !is_whole {
            let cluster = oracle::cluster_read(self.stage.borrow().aws.now(), &read.sources);
            let pass = &mut *self.pass.borrow_mut();
            pass.failed.extend(cluster.map(|it| (it, read.action)));
            pass.lacks_a_read = true;
            if read.sources == [Source::Instances] {
                pass.lacks_machines = true;
                pass.note_machines(Machines::default());
                // Their interfaces have the tags of their instances.
                let aws = self.stage.borrow().aws.now().clone();
                let mut tagged = (aws.instances, aws.interfaces);
                tagged.0.retain(|_, it| it.tags.contains_key("karpenter.sh/nodepool"));
                pass.note_machines(tagged);
            }
        }
        answer.map_err(|refusal| Failure::from_reply(read.action, &refusal.code, &refusal.message))
    }

    /// Also says whether the pass may take the answer to be whole.
    fn answer<T>(
        &self,
        read: &Read,
        answer: impl FnOnce(&Region, &Pager) -> Answer<T>,
    ) -> (Answer<T>, bool) {
        let (stage, pass) = (&mut *self.stage.borrow_mut(), &mut *self.pass.borrow_mut());
        stage.reads += 1;
        let (owner, token) = (pass.declared.owner, read.token.cloned().flatten());
        if let Some(refusal) = self.injected_error(stage, read.action) {
            stage.log(|| {
                format!("{owner}: {} {:?} FAILS: {}", read.action, read.sources, refusal.code)
            });
            stage.reach("a read fails");
            return (Err(refusal), false);
        }
        let (version, lie) = self.distortion(stage, pass, read);
        for source in read.sources.iter().filter(|_| token.is_none()) {
            pass.note_read(source, version);
        }
        let earlier = (version < stage.aws.version()).then(|| stage.aws.at(version));
        stage.log(|| {
            let age =
                earlier.as_ref().map(|_| format!(" STALE, from v{version}")).unwrap_or_default();
            let lie = lie.as_ref().map(|lie| format!(" LIE: {lie:?}")).unwrap_or_default();
            let of =
                if let [only] = &read.sources[..] { format!(" {only:?}") } else { String::new() };
            format!(
                "{owner}: {}{of}{}{age}{lie}",
                read.action,
                if token.is_some() { " (goes on)" } else { "" }
            )
        });
        let is_whole = token.is_none() || lie != Some(Lie::RepeatedToken);
        let weather = stage.weather;
        let pager = Pager {
            token,
            salt: stage.rng.u64(..),
            longest: weather.longest_page,
            empty_pages: weather.empty_pages,
            lie,
        };
        (answer(earlier.as_ref().unwrap_or(stage.aws.now()), &pager), is_whole)
    }

    /// The moment that a read is answered from, and the lie in it.
    fn distortion(
        &self,
        stage: &mut Stage,
        pass: &mut Pass,
        read: &Read,
    ) -> (Version, Option<Lie>) {
        let (spells, now) = (&mut *self.spells.borrow_mut(), stage.aws.version());
        let is_ec2 = read.action.starts_with("ec2:") && !read.action.contains("LaunchTemplate");
        let of_rules = read.action == "ec2:DescribeSecurityGroupRules";
        let is_first_page = read.token.is_some_and(Option::is_none);
        // A pass for expiries may never ask EKS, so its second look begins with the groups.
        let begins_a_look = |it: &Source| {
            matches!(it, Source::NodeGroups(_))
                || (pass.mode == Mode::Expiries && *it == Source::Groups)
        };
        let reads_again = |it: &Source| begins_a_look(it) && pass.count(it) > 0;
        if (is_first_page && read.sources.iter().any(reads_again)) || !pass.writes.is_empty() {
            spells.stale_start = None;
        }
        if let Some(version) = spells.stale_start {
            (pass.lied_to, pass.stale) = (true, Some(version));
            stage.reach("a pass starts on stale reads");
            return (if is_ec2 { version } else { now }, None);
        }
        if let Some(version) = pass.lagged.filter(|_| is_ec2 && spells.lag > 0) {
            spells.lag -= 1;
            stage.reach("reads lag behind a write");
            return (version, None);
        }
        if of_rules && spells.cut_rules.is_some() {
            return (now, spells.cut_rules.clone());
        }
        if !chance(&mut stage.rng, stage.weather.lies) {
            return (now, None);
        }
        let lie = pick(
            &mut stage.rng,
            &[None, Some(Lie::Short), Some(Lie::Empty), Some(Lie::RepeatedToken)],
        );
        match lie.filter(|_| read.token.is_some()) {
            Some(Lie::RepeatedToken) => {
                stage.reach("a page token is repeated");
                (now, Some(Lie::RepeatedToken))
            }
            // Two lies that agree are the truth, for all that a pass can tell. So it gets one.
            _ if pass.lied_to || read.action.contains("LaunchTemplate") => (now, None),
            Some(lie) => {
                pass.lied_to = true;
                stage.reach("a listing is short or empty");
                (now, Some(lie))
            }
            None => {
                let version = now.saturating_sub(stage.rng.usize(1..30));
                (pass.lied_to, pass.stale) = (true, Some(version));
                stage.reach("a read is stale");
                (version, None)
            }
        }
    }

    fn injected_error(&self, stage: &mut Stage, action: &str) -> Option<Refusal> {
        let code = match self.spells.borrow().outage {
            Some(outage) if action.starts_with(outage) => "UnauthorizedOperation",
            _ if chance(&mut stage.rng, stage.weather.errors) => pick(&mut stage.rng, &ERRORS),
            _ => return None,
        };
        Some(Refusal::new(code, "injected"))
    }

    pub async fn write(&self, write: Write) -> Reply<(Vec<Rule>, String)> {
        // A failure that comes back while this call is on its way cannot stop it.
        let failed = self.pass.borrow().failed.clone();
        self.wait(0).await;
        let (mut answer, is_lost, index) = {
            let (stage, pass) = (&mut *self.stage.borrow_mut(), &mut *self.pass.borrow_mut());
            let verdict = oracle::judge_write(&oracle::Case::new(stage, pass), &failed, &write);
            let verdict = verdict.and_then(|cases| {
                Ok([cases, packets::judge(&oracle::Case::new(stage, pass), &write)?].concat())
            });
            stage.judge(verdict.map_err(|why| format!("{}: {write}: {why}", pass.declared.owner)));
            stage.last_writes.insert(self.owner, stage.aws.version());
            if self.spells.borrow().lag > 0 {
                pass.lagged.get_or_insert(stage.aws.version());
            }
            let answer = self
                .injected_error(stage, write.action())
                .map_or_else(|| stage.aws.apply(&write), Err);
            let is_lost = answer.is_ok() && chance(&mut stage.rng, stage.weather.lost_replies);
            log_write(stage, pass, &write, &answer, if is_lost { ", REPLY LOST" } else { "" });
            let applied = answer.as_ref().ok().map(|(rules, _)| rules.clone());
            pass.writes.push(Attempt {
                write: write.clone(),
                applied,
                error: None,
                in_doubt: false,
                turn: pass.turns,
            });
            (answer, is_lost, pass.writes.len() - 1)
        };
        self.wait(0).await;
        let (stage, pass) = (&mut *self.stage.borrow_mut(), &mut *self.pass.borrow_mut());
        if is_lost && stage.rng.bool() {
            stage.reach("a reply is lost for good");
            answer = Err(Refusal::new("Timeout", "no reply"));
        } else if is_lost {
            stage.reach("a reply is lost, and the call is sent again");
            answer = stage.aws.apply(&write);
            log_write(stage, pass, &write, &answer, " (sent again)");
        }
        pass.recalled.borrow_mut().note(&write, answer.as_ref().err());
        answer.map_err(|Refusal { code, message }| {
            let in_doubt = is_lost || code == "Timeout";
            if let Write::Authorize { claim, .. } = &write
                && !is_refusal(&code)
                && !code.ends_with(".Duplicate")
            {
                pass.failed.insert(claim.rsplit('/').next().unwrap().into(), write.action());
                stage.reach("an add fails");
            }
            let failure = Failure::from_reply(write.action(), &code, &message);
            (pass.writes[index].error, pass.writes[index].in_doubt) = (Some(code), in_doubt);
            Failure { maybe_applied: in_doubt, ..failure }
        })
    }

    /// Notes the node groups that a finished listing has shown.
    pub fn note_listed(&self, cluster: &str, names: &BTreeSet<String>) {
        let mut node_groups = self.stage.borrow().aws.now().clusters[cluster].node_groups.clone();
        node_groups.retain(|name, _| names.contains(name));
        self.pass.borrow_mut().told.insert(cluster.into(), node_groups);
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
