//! The table in `src/lib.rs` is true of the code, and the outer modules have no import cycles.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

#[test]
fn modules_import_only_from_those_above_and_the_pure_ones_have_no_clock_or_io() {
    let rows =
        include_str!("../../src/lib.rs").lines().filter_map(|it| it.strip_prefix("//! | [`"));
    let modules: Vec<_> = rows.map(|row| row.split_once("`]").unwrap()).collect();
    assert!(modules.len() > 10);
    for (place, (module, job)) in modules.iter().enumerate() {
        let mut forbidden: Vec<_> =
            modules[place + 1..].iter().map(|(it, _)| format!("crate::{it}")).collect();
        forbidden.extend((*module != "aws").then(|| "aws_sdk".into()));
        let of_kube = ["kube::", "k8s_openapi"].map(String::from);
        forbidden.extend(of_kube.into_iter().filter(|_| *module != "kubernetes"));
        let impure = ["::now()", "tokio::", "std::fs"].map(String::from);
        forbidden.extend(impure.into_iter().filter(|_| job.contains("Pure")));

        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(module);
        for file in
            WalkDir::new(folder).into_iter().map(Result::unwrap).filter(|it| it.path().is_file())
        {
            let code = std::fs::read_to_string(file.path()).unwrap();
            let code = code.split("#[cfg(test)]").next().unwrap();
            let found = forbidden.iter().find(|it| code.contains(*it));
            assert_eq!(found, None, "in {}", file.path().display());
        }
    }
}

#[test]
fn the_files_of_cli_and_of_daemon_import_each_other_in_no_cycle() {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = ["cli", "daemon"].into_iter().flat_map(|module| WalkDir::new(src.join(module)));
    let files = files.map(|it| it.unwrap().into_path()).filter(|it| it.is_file());
    let mut imports: BTreeMap<_, _> =
        files.map(|file| (module_of(&file), imports_of(&file, &src))).collect();
    assert!(imports[&src.join("daemon/reload")].contains(&src.join("daemon/gate")));

    // Take away the modules that import none of the rest, until only cycles are left.
    loop {
        let left: BTreeSet<_> = imports.keys().cloned().collect();
        imports.retain(|_, imported| !imported.is_disjoint(&left));
        if imports.len() == left.len() {
            break;
        }
    }
    assert!(imports.is_empty(), "in a cycle, or importing from one: {:#?}", imports.keys());
}

/// A module is named by its path, without `.rs` or `/mod.rs`.
fn module_of(file: &Path) -> PathBuf {
    if file.ends_with("mod.rs") { file.parent().unwrap().into() } else { file.with_extension("") }
}

/// The modules that a file declares, or names by a path that starts with `super` or `crate`.
fn imports_of(file: &Path, src: &Path) -> BTreeSet<PathBuf> {
    let (code, module) = (std::fs::read_to_string(file).unwrap(), module_of(file));
    let code = code.split("#[cfg(test)]").next().unwrap();
    let is_module = |path: &Path| path.is_dir() || path.with_extension("rs").is_file();

    let declared = code
        .lines()
        .filter_map(|line| line.trim_start_matches("pub ").strip_prefix("mod ")?.strip_suffix(';'));
    let mut imports: BTreeSet<_> = declared.map(|name| module.join(name)).collect();
    for (prefix, root) in [("super::", module.parent().unwrap()), ("crate::", src)] {
        for rest in code.split(prefix).skip(1) {
            let paths = match rest.strip_prefix('{') {
                Some(list) => list.split('}').next().unwrap().split(',').collect(),
                None => vec![rest],
            };
            for path in paths.iter().map(|it| it.trim()).filter(|it| !it.is_empty()) {
                let end = path.find(|c: char| !c.is_alphanumeric() && c != '_' && c != ':');
                let item = root.join(path[..end.unwrap_or(path.len())].replace("::", "/"));
                imports.extend(item.ancestors().find(|it| is_module(it)).map(PathBuf::from));
            }
        }
    }
    imports
}
