//! Whether a name or glob that matches nothing looks like a typo for some name that exists.

use strsim::osa_distance;

use crate::model::PoolKind;

/// Letter case and the choice of `-`, `_` or `.` make no difference, and nor does a pool's kind:
/// `pci` is similar to `karpenter/pci`.
pub fn is_similar(entry: &str, name: &str) -> bool {
    let (bare_entry, bare_name) = (without_kind(entry), without_kind(name));
    // An entry that seems to have no kind may have a misspelt one, as `karpentr/*` has.
    is_near(bare_entry, bare_name) || (bare_entry == entry && is_near(entry, name))
}

fn without_kind(name: &str) -> &str {
    &name[PoolKind::by_prefix(name).prefix().len()..]
}

fn is_near(entry: &str, name: &str) -> bool {
    let allowed = match without_timestamp(entry).chars().filter(|c| c.is_alphanumeric()).count() {
        // A bare `*`, as in `karpenter/*`, says nothing of the name.
        0 => return false,
        // Any two short names are a few edits apart: `db` and `web` by two.
        1 => 0,
        2..=5 => 1,
        _ => 2,
    };
    let [entry, name] = [entry, name].map(|it| it.to_lowercase().replace(['_', '.'], "-"));
    if entry.contains(['*', '?']) {
        // Each `?` costs an edit below. It also asks for a length: `db?*` is meant to leave out `db`.
        let any_characters = entry.matches('?').count();
        let is_long_enough = any_characters == 0 || name.len() >= entry.replace('*', "").len();
        return is_long_enough && edits_to_match(&entry, &name) <= allowed + any_characters;
    }
    // Terraform's EKS module adds a timestamp to the name that it is given.
    let mut stems = name.match_indices('-').map(|(end, _)| &name[..end]).chain([&*name]);
    stems.any(|stem| osa_distance(without_timestamp(&entry), stem) <= allowed)
}

/// A node group that is replaced gets a new timestamp, and its old name stays behind in the file.
fn without_timestamp(entry: &str) -> &str {
    let is_timestamp = |end: &str| end.chars().take_while(char::is_ascii_digit).count() >= 8;
    entry.rsplit_once('-').filter(|(_, end)| is_timestamp(end)).map_or(entry, |(stem, _)| stem)
}

/// How many edits the fixed parts of a glob need, for each to be found in its place in the name.
fn edits_to_match(glob: &str, name: &str) -> usize {
    let bounds: Vec<_> = name.char_indices().map(|(index, _)| index).chain([name.len()]).collect();
    let parts: Vec<_> = glob.split('*').collect();
    let edits = |(number, part): (usize, &&str)| {
        let starts = bounds.iter().filter(|start| number > 0 || **start == 0);
        let pieces = starts.flat_map(|start| {
            let ends = bounds.iter().filter(|end| number + 1 < parts.len() || **end == name.len());
            ends.filter_map(|end| name.get(*start..*end))
        });
        pieces.map(|piece| osa_distance(part, piece)).min().unwrap_or(part.len())
    };
    parts.iter().enumerate().map(edits).sum()
}

#[cfg(test)]
mod tests {
    use super::is_similar;

    #[test]
    fn a_slip_of_the_fingers_is_similar_and_another_short_name_is_not() {
        let similar = "prd prod, PROD prod, pcj-eu pci-eu, pic-* pci-eu, node-* node_a, *-pic eu-pci, \
            *pic* eu-pci-1, pci karpenter/pci, karpenter/pci pci, karpentr/* karpenter/pci, \
            karpenter/gup karpenter/gpu, pcj pci-2026010203, prod prod-eu, pic-?? pci-eu, \
            paymnets-e payments-eu, us-eats-* us-east-1, tier=dta tier=data, dé db, \
            pci-20260101120000000a pci-20260315093000000b";
        let different = "db web, qa ci, db-* web-a, staging prod, karpenter/* web, \
            karpenter/gpu karpenter/spot, workers-blue workers-green, a b, x* web, db?* db, prod-old prod, \
            db-20260101 qa-20260101";
        for (pairs, expected) in [(similar, true), (different, false)] {
            for (entry, name) in pairs.split(", ").map(|pair| pair.split_once(' ').unwrap()) {
                assert_eq!(is_similar(entry, name), expected, "{entry} and {name}");
            }
        }
    }
}
