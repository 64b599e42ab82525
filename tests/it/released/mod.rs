//! What a release offered keeps working, and what it left in AWS opens whole.
//!
//! Each folder was written by that release's binary, or read by it. Never edit one: a later release
//! gets a folder beside them. `fleet.yaml` is a region after passes with `platform.yaml` and
//! `data.yaml`, and `commands.json` has what each command printed on that region.

mod from_1be4a86;
mod from_a77e278;
mod surface;

use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use crate::harness::{Nodegate, Output};
use crate::iam::enforce;
use crate::sim::{Region, Sim};

/// A release, by its commit.
#[derive(Clone, Copy, PartialEq)]
struct Release(&'static str);

const FIRST: Release = Release("a77e278");
const SECOND: Release = Release("1be4a86");
const RELEASES: [Release; 2] = [FIRST, SECOND];

impl Release {
    fn path(self, name: &str) -> PathBuf {
        [env!("CARGO_MANIFEST_DIR"), "tests/it/released", self.0, name].iter().collect()
    }

    fn file(self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn json(self, name: &str) -> Value {
        serde_json::from_str(&self.file(name)).unwrap()
    }

    /// The fleet as the release left it, and today's binary beside the release's files.
    fn fleet(self) -> (Sim, Nodegate) {
        let sim = Sim::start();
        sim.with(|aws| *aws = serde_yaml::from_str(&self.file("fleet.yaml")).unwrap());
        sim.with_world(|world| _ = world.add_unit(crate::sim::ROOT, "Prod"));
        let nodegate = Nodegate::new(&sim);
        for folder in ["", "examples", "examples/recipes"] {
            for entry in fs::read_dir(self.path(folder)).into_iter().flatten().map(Result::unwrap) {
                let name = PathBuf::from(folder).join(entry.file_name());
                if entry.path().is_file() {
                    nodegate.write(name.to_str().unwrap(), fs::read(entry.path()).unwrap());
                }
            }
        }
        (sim, nodegate)
    }
}

/// Runs with one owner's file, under an IAM policy.
fn run_under(
    policy: &Value,
    (sim, nodegate): &(Sim, Nodegate),
    owner: &str,
    command: &[&str],
) -> Output {
    let denied = enforce(sim, policy);
    let output = nodegate.run_json(&[&["--config", &format!("{owner}.yaml")], command].concat());
    sim.lift_faults();
    assert_eq!(*denied.lock().unwrap(), [""; 0], "the policy's conditions forbid these");
    output
}

/// The id of the group whose name begins so.
fn named(aws: &Region, name: &str) -> String {
    aws.groups.values().find(|it| it.name.starts_with(name)).unwrap().id.clone()
}

/// Where `now` lacks something that `then` had. It may have more fields and more entries.
fn lacks(then: &Value, now: &Value) -> Option<String> {
    // The manual says that the first four may be reworded. An approval id stands for one hold, as shown.
    const WORDING: [&str; 5] = ["message", "fix", "reason", "also_reaches", "approval"];
    match (then, now) {
        (Value::Object(then), Value::Object(now)) => then.iter().find_map(|(key, then)| {
            let lack = match now.get(key) {
                None => Some(" is gone".into()),
                Some(Value::String(_)) if WORDING.contains(&key.as_str()) => None,
                Some(now) => lacks(then, now),
            };
            Some(format!(".{key}{}", lack?))
        }),
        (Value::Array(then), Value::Array(now)) => then.iter().enumerate().find_map(|(n, then)| {
            let lack = now.get(n).map_or(Some(" is gone".into()), |now| lacks(then, now))?;
            now.iter().all(|now| lacks(then, now).is_some()).then(|| format!("[{n}]{lack}"))
        }),
        _ => (then != now).then(|| format!(" was {then} and is {now}")),
    }
}
