//! Cuts a failing history down to what it needs in order to fail.

use super::history::{Faults, History, Operation, Run};

/// `fails` says whether a history still shows the fault.
pub fn shrink(mut history: History, fails: impl Fn(&History) -> bool) -> History {
    loop {
        let before = history.to_yaml();
        for length in [8, 3, 1] {
            let mut end = history.operations.len();
            while end >= length {
                let mut shorter = history.clone();
                shorter.operations.drain(end - length..end);
                if fails(&shorter) {
                    (history, end) = (shorter, end - length);
                } else {
                    end -= 1;
                }
            }
        }
        for index in 0..history.operations.len() {
            let with = |operation| {
                let mut changed = history.clone();
                changed.operations[index] = operation;
                changed
            };
            if let Some(simpler) =
                simpler(&history.operations[index]).into_iter().map(with).find(&fails)
            {
                history = simpler;
            }
        }
        let plain_world = History { world: super::events::World::default(), ..history.clone() };
        if fails(&plain_world) {
            history = plain_world;
        }
        if history.to_yaml() == before {
            return history;
        }
    }
}

/// The operation with one detail less, in each way that there is.
fn simpler(operation: &Operation) -> Vec<Operation> {
    let mut all = Vec::new();
    match operation {
        Operation::Start(run) => {
            let faults = run.faults.iter().flat_map(without_one_key::<Faults>);
            all.extend(
                without_one_key(run)
                    .into_iter()
                    .filter(|it| it.owner == run.owner)
                    .map(Operation::Start),
            );
            all.extend(
                faults.map(|faults| Operation::Start(Run { faults: Some(faults), ..run.clone() })),
            );
        }
        Operation::Configure { owner, settings } => {
            // A rule that names one of Karpenter's pools would make the file invalid without this.
            let settings = without_one_key(settings)
                .into_iter()
                .filter(|it| it.every_kind == settings.every_kind);
            all.extend(
                settings.map(|settings| Operation::Configure { owner: owner.clone(), settings }),
            );
        }
        Operation::Declare { owner, name, rule } => {
            let mut rules = without_one_key(rule);
            rules.retain(|it| {
                (&it.node_group, &it.security_group, &it.traffic)
                    == (&rule.node_group, &rule.security_group, &rule.traffic)
            });
            for index in 0..rule.peers.len() {
                rules.push(rule.clone());
                rules.last_mut().unwrap().peers.remove(index);
            }
            let rules = rules.into_iter().filter(|rule| !rule.peers.is_empty());
            all.extend(rules.map(|rule| Operation::Declare {
                owner: owner.clone(),
                name: name.clone(),
                rule,
            }));
        }
        Operation::Turns(_) => all.push(Operation::Finish),
        _ => {}
    }
    all
}

fn without_one_key<T: serde::Serialize + serde::de::DeserializeOwned + PartialEq>(
    whole: &T,
) -> Vec<T> {
    let keys = serde_json::json!(whole).as_object().unwrap().clone();
    let without = |key: &String| {
        let mut rest = keys.clone();
        rest.remove(key);
        serde_json::from_value::<T>(rest.into()).unwrap()
    };
    keys.keys().map(without).filter(|simpler| simpler != whole).collect()
}
