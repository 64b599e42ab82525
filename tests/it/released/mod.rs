//! What a release offered keeps working, and what it left in AWS opens whole.
//!
//! `a77e278/` was written by that release's binary, or read by it. Never edit it: a later release
//! gets a folder beside it. `fleet.yaml` is a region after passes with `platform.yaml` and
//! `data.yaml`, and `commands.json` has what each command printed on that region.

mod surface;
mod upgrade;

use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use crate::harness::Nodegate;
use crate::sim::Sim;

fn path(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/it/released/a77e278", name].iter().collect()
}

fn frozen(name: &str) -> String {
    fs::read_to_string(path(name)).unwrap()
}

fn frozen_json(name: &str) -> Value {
    serde_json::from_str(&frozen(name)).unwrap()
}

/// The fleet as the release left it, and today's binary beside the release's files.
fn fleet() -> (Sim, Nodegate) {
    let sim = Sim::start();
    sim.with(|aws| *aws = serde_yaml::from_str(&frozen("fleet.yaml")).unwrap());
    sim.with_world(|world| _ = world.add_unit(crate::sim::ROOT, "Prod"));
    let nodegate = Nodegate::new(&sim);
    for folder in ["", "examples"] {
        for entry in fs::read_dir(path(folder)).unwrap().map(Result::unwrap) {
            let name = PathBuf::from(folder).join(entry.file_name());
            if entry.path().is_file() {
                nodegate.write(name.to_str().unwrap(), fs::read(entry.path()).unwrap());
            }
        }
    }
    (sim, nodegate)
}

/// Where `now` lacks something that `then` had. It may have more fields and more entries.
fn lacks(then: &Value, now: &Value) -> Option<String> {
    // The manual says that these are for people, and may be reworded.
    const WORDING: [&str; 4] = ["message", "fix", "reason", "also_reaches"];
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
