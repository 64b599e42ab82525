//! Writing results. Colour is stripped unless the stream is a terminal that wants it.

use std::fmt::Write as _;
use std::io::{ErrorKind, Write};
use std::process::ExitCode;

/// Writes a result to stdout and passes `code` on. A reader that has gone away is no error.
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
    let json = serde_json::to_string_pretty(value).expect("results have only text keys");
    // JSON escapes only the controls below U+0020, and terminals act on some above it.
    let mut text = String::with_capacity(json.len() + 1);
    for c in json.chars() {
        if c.is_control() && c != '\n' {
            let _ = write!(text, "\\u{:04x}", u32::from(c));
        } else {
            text.push(c);
        }
    }
    print(&(text + "\n"), code)
}

/// Writes to stderr, where a failure has nowhere left to be reported.
pub fn note(text: &str) {
    let _ = anstream::stderr().write_all(text.as_bytes());
}

pub fn exit_code(ok: bool) -> ExitCode {
    if ok { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
