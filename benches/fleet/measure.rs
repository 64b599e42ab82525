//! Runs a program against the simulator, and sets what it cost beside its targets.

use std::ffi::OsStr;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fmt, fs};

use tempfile::TempDir;

use crate::sim::{Call, Settings, Sim};

const LATENCY: Duration = Duration::from_millis(30);

/// A simulator, and a folder to run programs in.
pub struct Bench {
    pub sim: Sim,
    folder: TempDir,
}

impl Bench {
    pub fn new() -> Self {
        Self { sim: Sim::start(), folder: TempDir::new().unwrap() }
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        fs::write(self.folder.path().join(name), text).unwrap();
    }

    /// A command that can find no AWS but the simulator.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.folder.path()).env_clear().envs(self.sim.env());
        command.env("PATH", env::var_os("PATH").unwrap()).env("HOME", self.folder.path());
        command.env("LC_ALL", "C.UTF-8").env("CHECKPOINT_DISABLE", "1");
        command
    }

    /// From here on the simulator adds latency and enforces the published rates.
    pub fn start_clock(&self) {
        let real = Settings { latency: LATENCY, enforce_rates: true, ..Settings::default() };
        self.sim.configure(|settings| *settings = real);
        self.sim.take_calls();
    }

    /// Runs a program to its successful end.
    pub fn run(&self, words: &[&str]) -> Cost {
        self.run_to(0, words).0
    }

    /// Runs a program that is to end with this exit code, and gives its output too.
    pub fn run_to(&self, code: i32, words: &[&str]) -> (Cost, String) {
        let mut command = self.command("time");
        command.args(["--quiet", "--output", "usage", "--format", "%U %S %M"]).args(words);
        let start = Instant::now();
        let output = command.output().expect("the benchmark needs GNU time");
        let wall = start.elapsed().as_secs_f64();
        let [out, err] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
        assert!(output.status.code() == Some(code), "{words:?} failed:\n{out}\n{err}");

        let usage = fs::read_to_string(self.folder.path().join("usage")).unwrap();
        let usage: Vec<f64> = usage.split_whitespace().map(|it| it.parse().unwrap()).collect();
        let cost = Cost {
            wall: Some(wall),
            cpu: Some(usage[0] + usage[1]),
            mib: Some(usage[2] / 1024.0),
            calls: self.sim.take_calls(),
        };
        (cost, out.into_owned())
    }
}

pub fn percentile_99(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[(times.len() * 99).div_ceil(100) - 1]
}

#[derive(Default)]
pub struct Cost {
    /// In seconds, as is `cpu`.
    pub wall: Option<f64>,
    pub cpu: Option<f64>,
    /// The peak resident memory of the largest process.
    pub mib: Option<f64>,
    pub calls: Vec<Call>,
}

#[derive(Clone, Copy)]
pub enum Unit {
    Seconds,
    Cpu,
    Mib,
    Ec2Reads,
    Ec2Writes,
    EksCalls,
    KubernetesWrites,
    PercentThrottled,
}

impl Cost {
    /// Throttled attempts count only as such.
    fn get(&self, unit: Unit) -> Option<f64> {
        let answered = || self.calls.iter().filter(|call| !call.was_throttled());
        let count = |test: fn(&&Call) -> bool| answered().filter(test).count() as f64;
        let all = self.calls.len() as f64;
        match unit {
            Unit::Seconds => self.wall,
            Unit::Cpu => self.cpu,
            Unit::Mib => self.mib,
            _ if self.calls.is_empty() => None,
            Unit::Ec2Reads => Some(count(|call| call.service() == "ec2" && !call.is_write())),
            Unit::Ec2Writes => Some(count(|call| call.is_write())),
            Unit::KubernetesWrites => Some(count(|call| {
                ["kubernetes:patch", "kubernetes:create"]
                    .iter()
                    .any(|it| call.action.starts_with(it))
            })),
            Unit::EksCalls => Some(count(|call| call.service() == "eks")),
            Unit::PercentThrottled => Some(100.0 * (all - count(|_| true)) / all),
        }
    }
}

/// A line of the table, in Markdown.
pub struct Row {
    work: String,
    cost: Cost,
    /// Each target in words, and whether it was met.
    targets: Vec<(String, bool)>,
}

impl Row {
    pub const HEADER: &str = "\
        | Work | Time | CPU | Memory | EC2 reads | EC2 writes | EKS calls | Throttled | Target |\n\
        |---|--:|--:|--:|--:|--:|--:|--:|---|";

    pub fn new(work: impl Into<String>, cost: Cost) -> Self {
        Self { work: work.into(), cost, targets: Vec::new() }
    }

    pub fn at_most(self, most: f64, unit: Unit) -> Self {
        let words = match unit {
            Unit::Seconds => " s",
            Unit::Cpu => " s of CPU",
            Unit::Mib => " MiB",
            Unit::Ec2Reads => " EC2 reads",
            Unit::Ec2Writes => " writes",
            Unit::KubernetesWrites => " writes to Kubernetes",
            Unit::EksCalls => " EKS calls",
            Unit::PercentThrottled => "% throttled",
        };
        let met = self.cost.get(unit).is_some_and(|measured| measured <= most);
        self.target(format!("{most}{words}"), met)
    }

    pub fn target(mut self, words: String, met: bool) -> Self {
        self.targets.push((words, met));
        self
    }

    pub fn is_met(&self) -> bool {
        self.targets.iter().all(|(_, met)| *met)
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { work, cost, targets } = self;
        write!(f, "| {work} |")?;
        for (value, digits, unit) in [
            (cost.wall, 2, " s"),
            (cost.cpu, 2, " s"),
            (cost.mib, 0, " MiB"),
            (cost.get(Unit::Ec2Reads), 0, ""),
            (cost.get(Unit::Ec2Writes), 0, ""),
            (cost.get(Unit::EksCalls), 0, ""),
            (cost.get(Unit::PercentThrottled), 1, "%"),
        ] {
            match value {
                Some(value) => write!(f, " {value:.digits$}{unit} |")?,
                None => write!(f, " |")?,
            }
        }
        let verdict = |(words, met): &(String, bool)| {
            if *met { words.clone() } else { format!("**missed: {words}**") }
        };
        write!(f, " {} |", targets.iter().map(verdict).collect::<Vec<_>>().join(", "))
    }
}
