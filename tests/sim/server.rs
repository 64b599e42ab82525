//! The HTTP server, on a thread of its own, and the handle that tests hold.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};
use std::{io, thread};

use axum::body::{Body, to_bytes};
use futures::StreamExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::sync::{oneshot, watch};

use super::buckets::Buckets;
use super::fault::Effect;
use super::kubernetes::Objects;
use super::paging::Pager;
use super::{
    ACCOUNT, Answer, Call, Fault, Injected, Outcome, REGION, Refusal, Region, World, wire,
};

/// How the simulator behaves when no fault is injected.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Added to every call.
    pub latency: Duration,
    /// Throttles beyond the rates that EC2 and Organizations publish.
    pub enforce_rates: bool,
    /// Cuts pages shorter than was asked for.
    pub longest_page: Option<usize>,
    /// Puts an empty page, with a token, before each other one.
    pub empty_pages: bool,
}

#[derive(Default)]
struct State {
    world: World,
    settings: Settings,
    faults: Vec<Fault>,
    buckets: Buckets,
    calls: BTreeMap<u64, Call>,
    calls_seen: u64,
    actions: Actions,
    /// Tells the watches that a test has had the world. `true` ends them.
    touched: watch::Sender<bool>,
}

/// Every IAM action that has been called, even if the log was taken or the `Sim` is gone.
pub type Actions = Arc<Mutex<BTreeSet<String>>>;

/// A running simulator. Dropping it stops the server.
pub struct Sim {
    state: Arc<Mutex<State>>,
    endpoint: String,
    _stop: oneshot::Sender<()>,
}

impl Sim {
    /// An empty world on a free loopback port.
    pub fn start() -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::<Mutex<State>>::default();
        let (stop, stopped) = oneshot::channel();
        let served = Arc::clone(&state);
        thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let runtime = runtime.unwrap();
            runtime.spawn(accept(listener, served));
            runtime.block_on(stopped).ok();
        });
        Self { state, endpoint, _stop: stop }
    }

    pub fn endpoint(&self) -> &str {
        &self.endpoint
    }

    /// The variables that point an AWS SDK here and nowhere else, as [`ACCOUNT`] in [`REGION`].
    pub fn env(&self) -> Vec<(&'static str, String)> {
        vec![
            ("AWS_ENDPOINT_URL", self.endpoint.clone()),
            ("AWS_REGION", REGION.into()),
            ("AWS_ACCESS_KEY_ID", Self::access_key(ACCOUNT)),
            ("AWS_SECRET_ACCESS_KEY", "simulated-secret".into()),
            ("AWS_EC2_METADATA_DISABLED", "true".into()),
            ("AWS_CONFIG_FILE", "/dev/null".into()),
            ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null".into()),
        ]
    }

    /// The `AWS_ACCESS_KEY_ID` of an account. A key of any other form counts as [`ACCOUNT`]'s.
    pub fn access_key(account: &str) -> String {
        format!("{}{account}", wire::KEY_PREFIX)
    }

    /// Reads or changes [`REGION`] of [`ACCOUNT`]. The closure must not use the `Sim`.
    pub fn with<T>(&self, work: impl FnOnce(&mut Region) -> T) -> T {
        self.with_at(ACCOUNT, REGION, work)
    }

    pub fn with_at<T>(
        &self,
        account: &str,
        region: &str,
        work: impl FnOnce(&mut Region) -> T,
    ) -> T {
        self.with_world(|world| work(world.at(account, region)))
    }

    pub fn with_world<T>(&self, work: impl FnOnce(&mut World) -> T) -> T {
        let mut state = lock(&self.state);
        state.touched.send_modify(|_| {});
        work(&mut state.world)
    }

    /// Ends every watch on Kubernetes with 410, as when its version has been compacted away.
    pub fn expire_watches(&self) {
        std::mem::take(&mut lock(&self.state).touched).send_replace(true);
    }

    /// How many watches on Kubernetes are open.
    pub fn watches(&self) -> usize {
        lock(&self.state).touched.receiver_count()
    }

    /// A group's permissions as sorted text, in whichever account and region it is.
    pub fn rules(&self, group: &str) -> Vec<String> {
        let found = self.with_world(|world| {
            let mut regions = world.accounts.values().flat_map(|account| account.regions.values());
            regions.find(|region| region.groups.contains_key(group)).map(|it| it.rules(group))
        });
        found.unwrap_or_else(|| panic!("there is no group {group}"))
    }

    /// Whether the group has this permission: `sim.has(&group, "ingress tcp 22 10.0.0.0/8")`.
    pub fn has(&self, group: &str, permission: &str) -> bool {
        self.rules(group).contains(&super::Permission::parse(permission).to_string())
    }

    /// Puts a message on the queue.
    pub fn send(&self, message: &impl ToString) {
        self.with_world(|world| world.queue.waiting.push_back(message.to_string()));
    }

    pub fn configure(&self, change: impl FnOnce(&mut Settings)) {
        change(&mut lock(&self.state).settings);
    }

    pub fn inject(&self, mut fault: Fault) -> Injected {
        let mut state = lock(&self.state);
        if let Effect::Stale(past) = &mut fault.effect {
            *past = Some(Arc::new(state.world.clone()));
        }
        let handle = fault.handle.clone();
        state.faults.push(fault);
        handle
    }

    pub fn lift_faults(&self) {
        for fault in lock(&self.state).faults.drain(..) {
            fault.handle.lift();
        }
    }

    /// The log, in order of arrival.
    pub fn calls(&self) -> Vec<Call> {
        lock(&self.state).calls.values().cloned().collect()
    }

    /// The log, which then starts afresh.
    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut lock(&self.state).calls).into_values().collect()
    }

    pub fn actions(&self) -> Actions {
        Arc::clone(&lock(&self.state).actions)
    }

    /// The logged writes, refused ones too.
    pub fn writes(&self) -> Vec<Call> {
        lock(&self.state).calls.values().filter(|call| call.is_write()).cloned().collect()
    }

    /// How many logged calls have this IAM action, or match this glob.
    pub fn count(&self, action: &str) -> usize {
        let action = wildmatch::WildMatch::new(action);
        lock(&self.state).calls.values().filter(|call| action.matches(&call.action)).count()
    }
}

/// A panic in a hook, which runs on the server's thread, thus fails the test that set it.
fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().expect("a hook or closure panicked inside the simulator")
}

async fn accept(listener: TcpListener, state: Arc<Mutex<State>>) {
    listener.set_nonblocking(true).unwrap();
    let listener = tokio::net::TcpListener::from_std(listener).unwrap();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of file descriptors, most likely, until some connection closes.
            tokio::time::sleep(Duration::from_millis(10)).await;
            continue;
        };
        stream.set_nodelay(true).ok();
        let state = Arc::clone(&state);
        let service = service_fn(move |request| serve(Arc::clone(&state), request));
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

/// An error from here closes the connection without a reply.
async fn serve(state: Arc<Mutex<State>>, request: Request<Incoming>) -> io::Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let body = to_bytes(Body::new(body), usize::MAX).await.map_err(io::Error::other)?;
    let call = wire::read_request(&head, &body);
    let (number, struck) = lock(&state).receive(&call);
    let mut lost = false;
    for (effect, handle) in &struck {
        if matches!(effect, Effect::Hang) {
            handle.count_hit();
            handle.until_lifted().await;
        }
    }
    let long_poll =
        Duration::from_secs(call.param("WaitTimeSeconds").map_or(0, |it| it.parse().unwrap()));
    let is_refused = struck.iter().any(|(effect, _)| matches!(effect, Effect::Refuse(_)));
    while !is_refused
        && call.at.elapsed() < long_poll
        && lock(&state).world.queue.waiting.is_empty()
    {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    let is_a_poll = !long_poll.is_zero();
    let (answer, latency) = {
        let mut state = lock(&state);
        (state.answer(number, &call, &struck), state.settings.latency)
    };
    for (_, handle) in struck.iter().filter(|(effect, _)| !matches!(effect, Effect::Hang)) {
        handle.count_hit();
    }
    for (effect, handle) in &struck {
        match effect {
            Effect::HangAfter => handle.until_lifted().await,
            Effect::LoseReply => lost = true,
            _ => {}
        }
    }
    if !latency.is_zero() {
        let since = if is_a_poll { Instant::now() } else { call.at };
        tokio::time::sleep_until((since + latency).into()).await;
    }
    if lost {
        Err(io::Error::other("the reply is lost"))
    } else if answer.is_ok() && call.action.starts_with("kubernetes:watch") {
        Ok(wire::kubernetes::response(Ok(events(state, call))))
    } else {
        Ok(wire::response(&call, answer))
    }
}

/// The body of a watch: what has changed since its version, and then each change as it is made.
fn events(state: Arc<Mutex<State>>, call: Call) -> Body {
    let since = call.param("resourceVersion").and_then(|it| it.parse().ok()).unwrap_or(0);
    let mut touched = lock(&state).touched.subscribe();
    touched.mark_changed();
    let objects = Arc::new(move || {
        let world = &mut lock(&state).world;
        wire::kubernetes::cluster(world, &call)?.objects_of(wire::kubernetes::resource(&call))
    });
    let events = futures::stream::unfold(Some((touched, Objects::default())), move |watch| {
        let objects = Arc::clone(&objects);
        async move {
            let (mut touched, before) = watch?;
            loop {
                if touched.changed().await.is_err() || *touched.borrow() {
                    let status = r#"{"kind":"Status","status":"Failure","reason":"Expired","message":"too old","code":410}"#;
                    return Some((format!("{{\"type\":\"ERROR\",\"object\":{status}}}\n"), None));
                }
                let after = objects().ok()?;
                if !Arc::ptr_eq(&before, &after) && before.len() + after.len() > 0 {
                    return Some((
                        wire::kubernetes::events(&before, &after, since),
                        Some((touched, after)),
                    ));
                }
            }
        }
    });
    Body::from_stream(events.map(Ok::<_, io::Error>))
}

impl State {
    fn receive(&mut self, call: &Call) -> (u64, Vec<(Effect, Injected)>) {
        self.calls_seen += 1;
        self.actions.lock().unwrap().insert(call.action.clone());
        self.calls.insert(self.calls_seen, call.clone());
        let strike =
            |it: &mut Fault| it.strikes(call).then(|| (it.effect.clone(), it.handle.clone()));
        (self.calls_seen, self.faults.iter_mut().filter_map(strike).collect())
    }

    fn answer(
        &mut self,
        number: u64,
        call: &Call,
        struck: &[(Effect, Injected)],
    ) -> Answer<String> {
        let throttled = || Refusal::new(call.throttling_code(), "Request limit exceeded.");
        let mut refusal =
            (self.settings.enforce_rates && !self.buckets.admit(call)).then(throttled);
        let mut past = None;
        let mut pager = Pager {
            token: call.param("NextToken").or(call.param("nextToken")).map(Into::into),
            salt: number,
            longest: self.settings.longest_page,
            empty_pages: self.settings.empty_pages,
            lie: None,
        };
        for (effect, _) in struck {
            match effect {
                Effect::Before(hook) => hook(&mut self.world, call),
                Effect::Refuse(injected) => refusal = Some(injected.clone()),
                Effect::Throttle => refusal = Some(throttled()),
                Effect::Stale(world) if !call.is_write() => past = world.as_deref().cloned(),
                Effect::Lie(lie) => pager.lie = Some(lie.clone()),
                _ => {}
            }
        }
        let world = past.as_mut().unwrap_or(&mut self.world);
        let answer = refusal.map_or_else(|| wire::answer(world, call, &pager), Err);
        if let Some(logged) = self.calls.get_mut(&number) {
            logged.outcome = answer
                .as_ref()
                .map_or_else(|it| Outcome::Refused(it.code.clone()), |_| Outcome::Done);
        }
        for (effect, _) in struck {
            if let Effect::After(hook) = effect {
                hook(&mut self.world, call);
            }
        }
        answer
    }
}
