//! A child process, and what it printed.

use std::fs::{self, File};
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use serde_json::Value;
use tempfile::TempDir;

/// Only a failing test waits this long, so it can allow for a very busy machine.
const PATIENCE: Duration = Duration::from_mins(3);

/// Waits for a condition, and fails the test with `what` if it never holds.
#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(comes_true(condition), "gave up waiting until {what}");
}

fn comes_true(mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > PATIENCE {
            return false;
        }
        thread::sleep(
            (start.elapsed() / 10).clamp(Duration::from_millis(2), Duration::from_millis(50)),
        );
    }
    true
}

pub fn signal(pid: u32, name: &str) {
    // The shell's own `kill` is on every machine, and needs no unsafe code.
    let script = format!("kill -s {name} {pid}");
    assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
}

/// Killed when dropped. Its streams are files, so it never blocks on a full pipe.
pub struct Running {
    child: Child,
    streams: TempDir,
}

impl Running {
    pub fn start(mut command: Command, input: &str) -> Self {
        let streams = TempDir::new().unwrap();
        let path = |name| streams.path().join(name);
        fs::write(path("stdin"), input).unwrap();
        command.stdin(File::open(path("stdin")).unwrap());
        command.stdout(File::create(path("stdout")).unwrap());
        command.stderr(File::create(path("stderr")).unwrap());
        Self { child: command.spawn().unwrap(), streams }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Sends `TERM`, `INT`, `HUP`, `KILL` or another signal by name.
    pub fn signal(&self, name: &str) {
        signal(self.pid(), name);
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Its standard error so far.
    pub fn log(&self) -> String {
        self.read("stderr")
    }

    /// Like [`wait_until`], and shows the log if it fails.
    #[track_caller]
    pub fn wait_until(&self, what: &str, condition: impl FnMut() -> bool) {
        assert!(comes_true(condition), "gave up waiting until {what}; the log:\n{}", self.log());
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        self.wait_until(&format!("it logs `{text}`"), || self.log().contains(text));
    }

    /// Waits for its end. A panic in it fails the test.
    #[track_caller]
    pub fn wait(mut self) -> Output {
        assert!(comes_true(|| !self.is_running()), "it did not end; the log:\n{}", self.log());
        let code = self.child.wait().unwrap().code();
        let output = Output { code, stdout: self.read("stdout"), stderr: self.log() };
        assert!(!output.stderr.contains("panicked at"), "it panicked\n{output}");
        output
    }

    fn read(&self, stream: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.streams.path().join(stream)).unwrap()).into_owned()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

/// Its checks can be chained, and each shows everything that was printed if it fails.
#[derive(Clone, Debug)]
pub struct Output {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn success(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.code == Some(code), "expected exit code {code}\n{self}");
        self
    }

    /// Checks that one of the two streams has this text.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "expected `{text}`\n{self}"
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(json) => json,
            Err(error) => panic!("stdout is not one JSON value: {error}\n{self}"),
        }
    }

    /// The codes in a JSON report's `held`, `warnings` or `errors`.
    #[track_caller]
    pub fn codes(&self, list: &str) -> Vec<String> {
        let json = self.json();
        let Some(findings) = json[list].as_array() else { panic!("no list `{list}`\n{self}") };
        findings.iter().map(|finding| finding["code"].as_str().unwrap().into()).collect()
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { code, stdout, stderr } = self;
        write!(f, "exit code: {code:?}\n--- stdout\n{stdout}--- stderr\n{stderr}")
    }
}
