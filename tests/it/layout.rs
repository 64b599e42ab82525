//! The table in `src/lib.rs` is true of the code.

use std::path::Path;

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
