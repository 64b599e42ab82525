//! The log, on stderr.

use std::io::{self, Write};
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::Duration;

use tracing::Level;
use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::filter::{EnvFilter, filter_fn};
use tracing_subscriber::fmt::format::debug_fn;
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::prelude::*;

use super::args::LogFormat;
use crate::model::text::{printable, printable_json};

/// How many lines may wait for a slow reader before new ones are dropped. The first pass over 900
/// security groups logs about this many.
const MAX_BUFFERED_LINES: usize = 32_000;
/// How long the daemon's exit may wait for the last lines to be written.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// The daemon's log. A separate thread writes it, so that a stalled reader cannot block the daemon.
pub struct BackgroundLog {
    pub lost: ErrorCounter,
    guard: WorkerGuard,
}

impl BackgroundLog {
    pub fn start(format: LogFormat) -> Self {
        let builder = NonBlockingBuilder::default().buffered_lines_limit(MAX_BUFFERED_LINES);
        let (writer, guard) = builder.finish(Stderr(format));
        let lost = writer.error_counter();
        install(format, true, BoxMakeWriter::new(writer));
        Self { lost, guard }
    }

    pub fn flush(self) {
        // Drop the guard on another thread. If it times out it prints to stdout, which may be the
        // same stalled pipe.
        let (done, is_done) = mpsc::channel::<()>();
        thread::spawn(move || drop((self.guard, done)));
        let _ = is_done.recv_timeout(FLUSH_TIMEOUT);
    }
}

/// Starts the log for a command. `verbose` turns on the level `info`, at which each write is
/// logged.
pub fn start(format: LogFormat, verbose: bool) {
    install(format, verbose, BoxMakeWriter::new(Mutex::new(Stderr(format))));
}

/// Writes to stderr. Each call to `write` must hold one whole event.
struct Stderr(LogFormat);

impl Write for Stderr {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        match self.0 {
            LogFormat::Text => anstream::stderr().write_all(event)?,
            LogFormat::Json => io::stderr()
                .write_all(printable_json(&String::from_utf8_lossy(event)).as_bytes())?,
        }
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn install(format: LogFormat, verbose: bool, writer: BoxMakeWriter) {
    // kube logs each request that fails. nodegate reports those itself, once, with the cause.
    let default =
        format!("error,kube_client=off,nodegate={}", if verbose { "info" } else { "warn" });
    let requested = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(default));
    // Below `warn`, the SDK and the HTTP clients log keys, tokens and whole replies, including the
    // user data of launch templates. This filter drops those lines whatever `RUST_LOG` says.
    let no_secrets =
        filter_fn(|event| event.target().starts_with("nodegate") || *event.level() <= Level::WARN);

    let layer = tracing_subscriber::fmt::layer()
        .with_writer(writer)
        .with_target(false)
        .log_internal_errors(false);
    let layer = match format {
        LogFormat::Json => layer.json().flatten_event(true).with_span_list(false).boxed(),
        LogFormat::Text => layer.fmt_fields(debug_fn(write_field).delimited(" ")).boxed(),
    };
    tracing_subscriber::registry().with(requested).with(no_secrets).with(layer).init();
}

/// Every field is escaped here, so no caller has to remember which text came from outside.
fn write_field(
    out: &mut tracing_subscriber::fmt::format::Writer<'_>,
    field: &tracing::field::Field,
    value: &dyn std::fmt::Debug,
) -> std::fmt::Result {
    if field.name() != "message" {
        write!(out, "{field}=")?;
    }
    write!(out, "{}", printable(&format!("{value:?}")))
}
