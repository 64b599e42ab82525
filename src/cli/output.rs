//! Writing results. Colour is stripped unless the stream is a terminal that wants it.

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use crate::model::text::printable_json;

/// Writes a result to stdout and returns `code`, or failure if the write fails. A closed pipe, as
/// with `| head`, does not count as a failure.
pub fn print(text: &str, code: ExitCode) -> ExitCode {
    let mut stdout = anstream::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            note(&format!("error: could not write the result: {error}\n"));
            ExitCode::FAILURE
        }
        _ => code,
    }
}

pub fn print_json(value: &impl serde::Serialize, code: ExitCode) -> ExitCode {
    let mut json = serde_json::to_string_pretty(value).expect("results have only text keys");
    json.push('\n');
    print(&printable_json(&json), code)
}

/// Writes to stderr. A failure is ignored, because there is nowhere left to report it.
pub fn note(text: &str) {
    let _ = anstream::stderr().write_all(text.as_bytes());
}

pub fn exit_code(ok: bool) -> ExitCode {
    if ok { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
