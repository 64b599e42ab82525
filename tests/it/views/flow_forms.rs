//! The forms in which flow logs reach people.

use std::process::Command;

use serde_json::json;

use super::flows::{Site, blocked};
use crate::sim::flow_logs::gzip;

/// Mail, which the lockdown cuts; HTTPS, which it keeps; and an idle interval.
const RECORDS: &str =
    "2 111111111111 ENI WEB 198.51.100.1 40001 25 6 1 40 1796083200 1796083260 ACCEPT OK
2 111111111111 ENI WEB 192.0.2.1 40002 443 6 1 40 1796083200 1796083260 ACCEPT OK
2 111111111111 ENI - - - - - - - 1796083200 1796083260 - NODATA";
const MAIL: [&str; 1] = ["web egress tcp 25 198.51.100.1 1 likely"];

fn each(records: &str, wrap: impl Fn(&str) -> String) -> String {
    records.lines().map(wrap).collect()
}

fn subscription(records: &str) -> String {
    let events: Vec<_> =
        records.lines().map(|it| json!({"id": "1", "timestamp": 1, "message": it})).collect();
    let check = json!([{"id": "", "timestamp": 1, "message": "CWL CONTROL MESSAGE: Checking health of destination Firehose."}]);
    let envelopes = [("CONTROL_MESSAGE", check), ("DATA_MESSAGE", events.into())];
    envelopes
        .map(|(kind, events)| {
            json!({"messageType": kind, "logGroup": "vpc", "logEvents": events}).to_string()
        })
        .concat()
}

#[test]
fn every_form_gives_what_the_plain_log_gives() {
    let site = Site::new();
    let records = site.spell(RECORDS);
    let quoted = |record: &str| {
        let cells: Vec<_> = record
            .split(' ')
            .map(|it| if it == "-" { String::new() } else { format!("\"{it}\"") })
            .collect();
        cells.join(",") + "\n"
    };
    let athena = |header| quoted(header) + &each(&records, quoted);
    let table = "version account_id interface_id srcaddr dstaddr srcport dstport protocol packets bytes start end action log_status";
    let older_table = "version account interfaceid sourceaddress destinationaddress sourceport destinationport protocol numpackets numbytes starttime endtime action logstatus";
    let fields = "@timestamp,version,accountId,interfaceId,srcAddr,dstAddr,srcPort,dstPort,protocol,packets,bytes,start,end,action,logStatus\n";
    let twice = |text: &str| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
        std::io::Write::write_all(&mut encoder, &gzip(text)).unwrap();
        encoder.finish().unwrap()
    };
    for (form, log) in [
        ("an export", gzip(&each(&records, |it| format!("2026-12-01T00:00:00.000Z {it}\n")))),
        ("a subscription", gzip(&subscription(&records))),
        ("a subscription that Firehose gzipped again", twice(&subscription(&records))),
        ("Firehose", each(&records, |it| json!({"message": it}).to_string() + "\n").into()),
        (
            "Firehose without line ends",
            each(&records, |it| json!({"message": it}).to_string()).into(),
        ),
        ("Athena", athena(table).into()),
        ("Athena, with tabs", athena(table).replace(',', "\t").into()),
        ("Athena's older table", athena(older_table).into()),
        (
            "Athena, from a spreadsheet",
            format!(
                "\u{feff}{}",
                athena(table).replace(',', ";").replace('"', "").replace('\n', "\r\n")
            )
            .into(),
        ),
        (
            "Insights' messages",
            ("@timestamp,@message\n".to_owned()
                + &each(&records, |it| format!("2026-12-01 00:00:00.000,{it}\n")))
                .into(),
        ),
        (
            "Insights' fields",
            (fields.to_owned()
                + &each(&records, |it| {
                    format!("2026-12-01 00:00:00.000,{}\n", it.replace(' ', ","))
                }))
                .into(),
        ),
    ] {
        let output = site.replay_bytes(log);
        assert_eq!(blocked(&output), MAIL, "{form}");
        let flows = &output.json()["flows"];
        let figures = json!([
            flows["records"],
            flows["judged"],
            flows["unreadable"],
            flows["blocked"][0]["last_seen"]
        ]);
        assert_eq!(figures, json!([3, 2, 0, "2026-12-01T00:01:00Z"]), "{form}");
    }
}

#[test]
fn records_in_a_custom_format_without_a_header_are_refused_until_the_format_is_given() {
    let site = Site::new();
    site.nodegate
        .write("flows.json", subscription(&site.spell("ENI WEB 198.51.100.1 40001 25 6 ACCEPT")));
    let replay = ["plan", "--flows", "flows.json"];
    site.nodegate.run_json(&replay).exits(1).says("record 1 is neither").says("`--flows-format`");
    let format =
        "${interface-id} ${srcaddr} ${dstaddr} ${srcport} ${dstport} ${protocol} ${action}";
    assert_eq!(
        blocked(&site.nodegate.run_json(&[&replay[..], &["--flows-format", format]].concat())),
        MAIL
    );
    site.nodegate
        .run(&[&replay[..], &["--flows-format", "${srcaddr}"]].concat())
        .exits(1)
        .says("lacks interface-id");
}

#[test]
fn a_fault_in_any_form_is_an_error_with_its_place() {
    let site = Site::new();
    let https = site.spell(RECORDS.lines().nth(1).unwrap());
    let message = json!({"message": https}).to_string();
    for (log, cause) in [
        (
            [https.as_bytes(), b"\n\xff\n", https.as_bytes()].concat(),
            "flows.log, line 3: it is not UTF-8",
        ),
        ([b"\n\n@message\n".as_slice(), https.as_bytes()].concat(), "line 3 is neither"),
        (
            [b"a,@message\n1,", https.as_bytes(), b"2,\xff\n"].concat(),
            "flows.log, line 3: it is not UTF-8",
        ),
        (
            format!("a,@message\n1,{https}2\n").into(),
            "line 3: it has 1 cells, and the header has 2",
        ),
        (format!("a,@message\n1,{https}2,\n").into(), "line 3: its message is empty"),
        (
            format!("@message,note\n{0},\"open\n{0},x\n", https.trim()).into(),
            "line 2: a cell has a line break",
        ),
        ("srcAddr,dstAddr,bytes\n".into(), "its header lacks interface-id, srcport"),
        (format!("{message}\n{}", &message[..30]).into(), "flows.log is cut off"),
        (format!("{message}\n{{\"message\": \"2 x\"}}").into(), "record 2: it has 2 fields"),
        (format!("{message}\n{{\"Records\": []}}").into(), "neither `logEvents` nor `message`"),
        (
            format!("{}\r{}", super::flows::FIELDS, https.replace('\n', "\r")).into(),
            "carriage return",
        ),
        (format!("{https}{}", "x".repeat(70_000)).into(), "line 2 is too long"),
        (b"PAR1\x15\x04".into(), "duckdb"),
    ] {
        let output = site.replay_bytes(log).exits(1).says(cause);
        assert_eq!(output.json()["flows"]["all_clear"], false, "{cause}");
    }
}

#[test]
fn a_folder_may_have_what_aws_leaves_beside_logs_and_no_pipe() {
    let site = Site::new();
    let https = site.spell(RECORDS.lines().nth(1).unwrap());
    site.nodegate.write("logs/aws-logs-write-test", "Permission Check Successful");
    site.nodegate.write("logs/query.csv.metadata", b"\x0a\x1b\xff");
    site.nodegate.write(
        "logs/query.csv",
        format!("@timestamp,@message\n{}", format!("1,{https}").repeat(10_000)),
    );
    site.nodegate.run(&["plan", "--flows", "logs"]).success().says("stops at 10,000 rows");
    assert!(
        Command::new("mkfifo")
            .arg(site.nodegate.folder().join("logs/pipe"))
            .status()
            .unwrap()
            .success()
    );
    site.nodegate.run(&["plan", "--flows", "logs"]).exits(1).says("logs/pipe is a pipe");
}
