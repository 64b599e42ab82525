//! The log, on stderr.

use std::fmt::Write;

use tracing::Level;
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::filter::{EnvFilter, filter_fn};
use tracing_subscriber::fmt::format::debug_fn;
use tracing_subscriber::prelude::*;

use super::args::LogFormat;
use crate::model::text::printable;

/// `verbose` is for the runs that write: each write is an event at the level `info`.
pub fn start(format: LogFormat, verbose: bool) {
    let default = if verbose { "error,nodegate=info" } else { "error,nodegate=warn" };
    let asked = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(default));
    // Below `warn`, the SDK and the HTTP clients log keys, tokens and whole replies, launch
    // templates' user data among them. No RUST_LOG turns that on.
    let safe = filter_fn(|it| it.target().starts_with("nodegate") || *it.level() <= Level::WARN);

    let layer = tracing_subscriber::fmt::layer()
        .with_writer(anstream::stderr)
        .with_target(false)
        .log_internal_errors(false);
    let layer = match format {
        LogFormat::Json => layer.json().flatten_event(true).with_span_list(false).boxed(),
        LogFormat::Text => layer.fmt_fields(debug_fn(write_field).delimited(" ")).boxed(),
    };
    tracing_subscriber::registry().with(asked).with(safe).with(layer).init();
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
    Write::write_str(out, &printable(&format!("{value:?}")))
}
