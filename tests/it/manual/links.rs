//! Links within the manual lead somewhere.

use std::collections::BTreeSet;
use std::fs;

use super::{pages, root};

#[test]
fn every_link_has_its_file_and_heading_and_the_readme_leads_to_every_page() {
    let (mut broken, mut from_the_readme) = (Vec::new(), BTreeSet::new());
    for (page, text) in pages() {
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_anchor = || anchors(&fs::read_to_string(&target).unwrap()).contains(anchor);
            if !target.exists() || !(anchor.is_empty() || has_anchor()) {
                broken.push(format!("{}: {link}", page.display()));
            }
            if page == root().join("README.md") {
                from_the_readme.insert(target);
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");

    let pages = pages().into_iter().map(|(page, _)| page).filter(|it| !it.ends_with("README.md"));
    let unlisted: Vec<_> = pages.filter(|page| !from_the_readme.contains(page)).collect();
    assert!(unlisted.is_empty(), "not in the README: {unlisted:#?}");
}

/// The anchors that GitHub gives a page's headings.
fn anchors(text: &str) -> BTreeSet<String> {
    let outside_code = text.split("```").step_by(2).flat_map(str::lines);
    let headings = outside_code.filter(|line| line.starts_with('#'));
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
    };
    headings.map(anchor).collect()
}
