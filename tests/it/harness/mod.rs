//! Runs the real binary in a folder of its own, with nothing in its environment but a simulator.
//!
//! ```ignore
//! let nodegate = Nodegate::new(&sim).config("owner: platform\n…");
//! let report = nodegate.run(&["--once", "--output", "json"]).success().json();
//! nodegate.run(&["plan"]).exits(1).says("no_group");
//!
//! let daemon = nodegate.spawn(&[]);
//! daemon.wait_until("the rule is there", || sim.has(&group, "ingress tcp 22 10.0.0.0/8"));
//! daemon.signal("TERM");
//! daemon.wait().success();
//! ```

mod process;
mod simulator;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, thread};

use nodegate::aws::Api;
use nodegate::kubernetes::Resource;
pub use process::{Output, Running, signal, wait_until};
use tempfile::TempDir;

use crate::sim::{Actions, Fault, Sim};

pub struct Nodegate {
    folder: TempDir,
    env: BTreeMap<String, OsString>,
    /// Stands where AWS would, when the test has no simulator.
    refuser: Option<Sim>,
    actions: Actions,
}

/// `iam-policy` and `rbac` are made from tables of actions, so no test may see a call that is in neither.
impl Drop for Nodegate {
    fn drop(&mut self) {
        if !thread::panicking() {
            for action in self.actions.lock().unwrap().iter() {
                let permissions = Resource::ALL
                    .iter()
                    .flat_map(|it| it.verbs().iter().map(|verb| it.action(*verb)));
                let mut known = Api::ALL.iter().map(|api| api.action()).chain(permissions);
                let action = action.trim_start_matches("kubernetes:");
                assert!(
                    known.any(|it| it == action),
                    "{action} is in neither `Api` nor `Resource`"
                );
            }
        }
    }
}

impl Nodegate {
    pub fn new(sim: &Sim) -> Self {
        let folder = TempDir::new().unwrap();
        let mut env: BTreeMap<String, OsString> =
            sim.env().into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        env.insert("HOME".into(), folder.path().into());
        // For coverage runs, and for machines that keep their certificates in an unusual place.
        for name in ["LLVM_PROFILE_FILE", "SSL_CERT_FILE", "SSL_CERT_DIR"] {
            env.extend(env::var_os(name).map(|value| (name.into(), value)));
        }
        Self { folder, env, refuser: None, actions: sim.actions() }
    }

    /// For commands that need no AWS. `run` fails the test if one calls it all the same.
    pub fn offline() -> Self {
        let refuser = Sim::start();
        refuser.inject(Fault::on("*").error("AuthFailure"));
        let mut nodegate = Self::new(&refuser);
        nodegate.refuser = Some(refuser);
        nodegate
    }

    /// Writes `nodegate.yaml`, which the binary finds without `--config`.
    pub fn config(self, yaml: &str) -> Self {
        self.set_config(yaml);
        self
    }

    pub fn set_config(&self, yaml: &str) {
        self.write("nodegate.yaml", yaml);
    }

    /// Puts a file in the binary's working folder, in one step so that none reads half of it.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let (path, draft) = (self.folder().join(name), self.folder().join(".draft"));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&draft, contents).unwrap();
        fs::rename(draft, &path).unwrap();
        path
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// For a variable such as `AWS_REGION`. Those that keep the SDK on loopback cannot go.
    pub fn without_env(mut self, name: &str) -> Self {
        assert!(!["AWS_ENDPOINT_URL", "AWS_EC2_METADATA_DISABLED"].contains(&name));
        self.env.remove(name);
        self
    }

    /// The bare command, for a test that wires its streams itself.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_nodegate"));
        command.args(args).current_dir(self.folder()).env_clear().envs(&self.env);
        command
    }

    /// Runs it to its end.
    pub fn run(&self, args: &[&str]) -> Output {
        self.run_with_input(args, "")
    }

    pub fn run_with_input(&self, args: &[&str], input: &str) -> Output {
        let output = Running::start(self.command(args), input).wait();
        let calls = self.refuser.as_ref().map(Sim::calls).unwrap_or_default();
        assert!(calls.is_empty(), "it called AWS: {calls:?}\n{output}");
        output
    }

    /// Runs it with `--output json` added.
    pub fn run_json(&self, args: &[&str]) -> Output {
        self.run(&[args, &["--output", "json"]].concat())
    }

    /// Starts it, and leaves it running.
    pub fn spawn(&self, args: &[&str]) -> Running {
        Running::start(self.command(args), "")
    }
}
