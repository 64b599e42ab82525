//! Valid values, and how each is normalised.

use nodegate::config::Sources;
use serde_json::{Value, json};

use super::{HEAD, understood, with_rule, with_settings};

#[track_caller]
fn rule(changes: &str) -> Value {
    understood(&with_rule(changes))["rules"][0].clone()
}

#[test]
fn every_spelling_of_traffic_gives_the_canonical_one() {
    let cases: &[(&str, &[&str])] = &[
        ("protocol: ' TCP '\nports: '22'", &["tcp 22"]),
        ("protocol: [17, '6', tcp]\nports: [53, 53-53]", &["tcp 53", "udp 53"]),
        ("ports: [8000 - 8099, [80, 443]]", &["tcp 80", "tcp 443", "tcp 8000-8099"]),
        ("ports: ALL", &["tcp all"]),
        ("ports: ~\nfrom_port: 0\nto_port: 65535", &["tcp all"]),
        ("ports: []\nfrom_port: all\nto_port: all", &["tcp all"]),
        ("protocol: -1\nports: null", &["all traffic"]),
        ("protocol: all\nports: ~\nfrom_port: 0\nto_port: 0", &["all traffic"]),
        ("protocol: '-1'\nports: ~\nfrom_port: -1\nto_port: -1", &["all traffic"]),
        ("protocol: all\nports: ~\nfrom_port: all\nto_port: all", &["all traffic"]),
        ("protocol: 50\nports: 0-65535", &["protocol 50"]),
        ("protocol: 1\nports: ~", &["icmp all"]),
        ("protocol: icmp\nports: ~\nfrom_port: -1\nto_port: -1", &["icmp all"]),
        ("protocol: icmp\nports: ~\nfrom_port: 0\nto_port: 0", &["icmp type 0 code 0"]),
        ("protocol: 58\nports: ~\nfrom_port: 128\nto_port: all", &["icmpv6 type 128"]),
        ("protocol: [tcp, icmp, 50]\nports: all", &["icmp all", "tcp all", "protocol 50"]),
    ];
    for (changes, traffic) in cases {
        assert_eq!(rule(changes)["traffic"], json!(traffic), "{changes}");
    }
}

#[test]
fn every_spelling_of_a_peer_gives_the_canonical_one() {
    let cases: &[(&str, &[&str])] = &[
        ("cidr_blocks: [192.0.2.7, 192.0.2.7/32]", &["192.0.2.7/32"]),
        ("ipv6_cidr_blocks: ['2001:DB8:0::/32', '::1']", &["2001:db8::/32", "::1/128"]),
        ("prefix_list_ids: PL-1A", &["pl-1a"]),
        ("source_security_group_id: [sg-1, 012345678901/sg-1]", &["012345678901/sg-1"]),
        ("source_security_group_name: 1-admin", &["the group named 1-admin"]),
        ("source_node_group: All", &["node group *"]),
        ("self: yes\nsource_cluster_security_group: 'False'", &["self"]),
        ("self: no\nsource_cluster_security_group: TRUE", &["the cluster security group"]),
    ];
    for (changes, peers) in cases {
        let others = if changes.starts_with("cidr") { "" } else { "cidr_blocks: []\n" };
        assert_eq!(rule(&format!("{others}{changes}"))["peers"], json!(peers), "{changes}");
    }
}

#[test]
fn text_that_yaml_would_take_for_a_number_or_a_flag_stays_as_written() {
    let read = rule(
        "node_group: [no, 1e3, 0x1F, 2024-01-01]\naccount: [012345678901, 000000000017]\n\
         labels: {version: 1.20, spot: True, tier: 010, empty: ''}\ndescription: 1.50",
    );
    assert_eq!(
        read["selectors"],
        json!({
            "node_group": ["0x1F", "1e3", "2024-01-01", "no"],
            "labels": ["empty=", "spot=True", "tier=010", "version=1.20"],
            "account": ["000000000017", "012345678901"],
        })
    );
    assert_eq!(read["description"], "1.50");

    let ids = ["000000000123", "0b0101010101", "12345678e901", "1234567890e1", "123456789012"];
    let read = understood(&with_settings(&format!("approve: [{}]", ids.join(", "))));
    assert_eq!(read["approve"], json!(ids));
}

#[test]
fn a_null_is_an_absent_key_as_terraform_writes_it() {
    let nulls = "cluster: null\nexcept: null\nlabels: null\nexpires: null\ndescription: null\n\
                 self: null\nipv6_cidr_blocks: []\nsource_security_group_id: null\nfrom_port: null";
    assert_eq!(rule(nulls), rule("allow_shared: false"));
    assert_eq!(understood(&format!("{HEAD}rules: {{unused: null}}"))["rules"], json!([]));
}

#[test]
fn a_time_is_utc_unless_it_has_an_offset_and_a_date_is_its_first_moment() {
    for (written, meant) in [
        ("2030-01-31", "2030-01-31T00:00:00Z"),
        ("2030-01-31 18:00", "2030-01-31T18:00:00Z"),
        ("2030-01-31 18:00:00 UTC", "2030-01-31T18:00:00Z"),
        ("2030-01-31t18:00:00z", "2030-01-31T18:00:00Z"),
        ("2030-01-31T18:00:00+02:00", "2030-01-31T16:00:00Z"),
        ("2030-01-31 18:00:00 -05:00", "2030-01-31T23:00:00Z"),
    ] {
        assert_eq!(rule(&format!("expires: {written}"))["expires"], meant, "{written}");
    }
}

#[test]
fn a_set_of_mixed_kinds_is_listed_under_the_key_for_each_kind() {
    let yaml = with_rule("cidr_blocks: $a\nipv6_cidr_blocks: $a\nprefix_list_ids: $a")
        + "sets: {a: [10.0.0.0/8, $b, $c], b: ['fd00::/8', $c], c: pl-1}";
    assert_eq!(understood(&yaml)["rules"][0]["peers"], json!(["10.0.0.0/8", "fd00::/8", "pl-1"]));
}

#[test]
fn a_rule_takes_the_top_level_adopt_unless_it_says_otherwise() {
    let adopts =
        |changes| understood(&(with_rule(changes) + "adopt: true"))["rules"][0]["adopt"].clone();
    assert_eq!([adopts("adopt: null"), adopts("adopt: false")], [true, false]);
}

#[test]
fn settings_are_read_in_full() {
    let read = understood(&with_settings(
        "regions: [US-EAST-1, us-gov-west-1, us-east-1]\ninterval: 1m 30s\npaused: a\nattach: on\n\
         discovery: {tags: team/pool, nodes: [Karpenter, managed]}\n\
         kubernetes: {clusters: pro*, webhooks: Open}\n\
         limits: {max_revokes: '0', protect_egress: false, max_revoke_share: .25, \
                  rules_per_group: 200, reserve: 8, api_rate: 5E-01}\n\
         accounts: {role: /ops/gate, external_id: 0012, ids: 012345678901,\n  \
           organizational_units: Root/R&D, exclude: [Root/R&D/Old, 000000000001]}\n\
         exclusive: {ingress: true, shared: true, cluster: s-*, keep: [{description: 'glass*'},\n  \
           {type: ingress, ports: 9100, cidr_blocks: 10.0.0.0/8}]}",
    ));
    let expected = json!({
        "owner": "platform", "clusters": ["prod"], "regions": ["us-east-1", "us-gov-west-1"],
        "interval_seconds": 90.0, "paused": ["a"], "attach": true,
        "discovery": {"nodes": ["managed", "karpenter"], "tags": ["team/pool"]},
        "kubernetes": {"clusters": ["pro*"], "webhooks": "open"},
        "limits": {"max_revokes": 0, "max_revoke_share": 0.25, "protect_egress": false, "protect_lifelines": true, "max_grant_seconds": 86400.0,
                   "rules_per_group": 200, "reserve": 8, "api_rate": 0.5},
        "accounts": {
            "role": "ops/gate", "has_external_id": true, "ids": ["012345678901"],
            "organizational_units": ["Root/R&D"], "exclude_ids": ["000000000001"],
            "exclude_organizational_units": ["Root/R&D/Old"],
        },
        "exclusive": {
            "ingress": true, "egress": false, "shared": true, "selectors": {"cluster": ["s-*"]},
            "keep": [
                {"type": null, "traffic": null, "peers": [], "description": "glass*"},
                {"type": "ingress", "traffic": ["tcp 9100", "udp 9100"], "peers": ["10.0.0.0/8"],
                 "description": null},
            ],
        },
        "approve": [], "policies": [], "rules": [], "teams": [],
    });
    assert_eq!(read, expected);
}

#[test]
fn rules_that_allow_nothing_useful_cause_a_warning() {
    for (changes, words) in [
        ("ports: ~\nfrom_port: 0\nto_port: 0", "only port 0"),
        ("protocol: icmp\nports: ~\nipv6_cidr_blocks: '::/0'", "use `icmpv6`"),
    ] {
        let (_, warnings) = Sources::from_text("a", &with_rule(changes)).parse().unwrap();
        assert!(format!("{warnings:?}").contains(words), "{changes}{warnings:?}");
    }
}
