//! Takes the records out of a file, in whichever form AWS delivered it.
//!
//! | The file begins with | Its form | From |
//! |---|---|---|
//! | `{` | JSON objects, with `logEvents` or a `message` | A CloudWatch subscription, or Firehose |
//! | A line with commas | CSV, with a column for each field, or `@message` | Athena, or Logs Insights |
//! | Anything else | A record on each line, perhaps after a time | S3, or an export from CloudWatch |

use std::io::{self, BufRead, Read};

use serde::Deserialize;

use super::format::Format;
use super::record::Line;
use super::values::Values;

/// This is far longer than a record with every field. It keeps a file of another kind from filling the memory.
const MAX_LINE_BYTES: usize = 1 << 16;
/// Logs Insights gives this many rows at most, and does not say that it has left some out.
const INSIGHTS_LIMIT: u64 = 10_000;

pub struct Reader<'r, OnLine> {
    /// The format of the last header, or before any header the one that the caller gave.
    format: Format,
    /// A header or a record has shown that the format is right.
    is_format_proven: bool,
    on_line: &'r mut OnLine,
    pub unreadable: u64,
    /// Why the first unreadable record could not be read, with its place in the file.
    pub first_problem: Option<String>,
    /// The file has exactly as many rows as Logs Insights returns at most.
    pub may_be_cut_short: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    message_type: Option<String>,
    log_events: Option<Vec<Event>>,
    message: Option<String>,
}

#[derive(Deserialize)]
struct Event {
    message: String,
}

impl<'r, OnLine: FnMut(Line<'_>)> Reader<'r, OnLine> {
    pub fn new(format: &Format, on_line: &'r mut OnLine) -> Self {
        Self {
            format: format.clone(),
            is_format_proven: false,
            on_line,
            unreadable: 0,
            first_problem: None,
            may_be_cut_short: false,
        }
    }

    /// An error means that the rest of the file cannot be read.
    pub fn read(&mut self, mut text: impl BufRead) -> io::Result<()> {
        let (mut start, mut first_line) = (Vec::new(), 0);
        while start[first_line..].trim_ascii().is_empty() {
            first_line = start.len();
            if next_line(&mut text, &mut start)? == 0 {
                return Err(io::Error::other("it is empty"));
            }
        }
        let is_json = start.trim_ascii_start().starts_with(b"{");
        // A spreadsheet may save CSV with `;` or tabs. In a file without a header, tabs count as spaces.
        let first = String::from_utf8_lossy(&start);
        let has_header = first.contains('@') || Format::is_header(first.split_ascii_whitespace());
        let delimiters = if has_header { &b",;\t"[..] } else { b",;" };
        let delimiter = delimiters.iter().copied().find(|byte| start.trim_ascii().contains(byte));
        let text = start.as_slice().chain(text);
        if is_json {
            self.read_json(text)
        } else if let Some(delimiter) = delimiter {
            self.read_csv(text, delimiter)
        } else {
            self.read_lines(text)
        }
    }

    fn read_lines(&mut self, mut text: impl BufRead) -> io::Result<()> {
        let mut bytes = Vec::new();
        for number in 1_u64.. {
            bytes.clear();
            match next_line(&mut text, &mut bytes)? {
                0 => break,
                MAX_LINE_BYTES => {
                    return Err(io::Error::other(format!(
                        "line {number} is too long for a record"
                    )));
                }
                _ => {}
            }
            let read = match str::from_utf8(&bytes) {
                Ok(line) => self.read_record(without_export_time(line), ("line", number))?,
                Err(_) => Err("it is not UTF-8 text".into()),
            };
            if let Err(cause) = read {
                let hint =
                    if bytes.ends_with(b"\n") { "" } else { ", so the file seems to be cut off" };
                self.count_unreadable(("line", number), &(cause + hint));
            }
        }
        Ok(())
    }

    fn read_json(&mut self, text: impl BufRead) -> io::Result<()> {
        let mut number = 0;
        for envelope in serde_json::Deserializer::from_reader(text).into_iter::<Envelope>() {
            let messages = match envelope? {
                // CloudWatch sends these to see that the destination works.
                Envelope { message_type: Some(kind), .. } if kind == "CONTROL_MESSAGE" => continue,
                Envelope { log_events: Some(events), .. } => {
                    events.into_iter().map(|event| event.message).collect()
                }
                Envelope { message: Some(message), .. } => vec![message],
                _ => {
                    return Err(io::Error::other(
                        "it has a JSON object with neither `logEvents` nor `message`",
                    ));
                }
            };
            for message in messages {
                number += 1;
                self.read_message(&message, ("record", number))?;
            }
        }
        Ok(())
    }

    fn read_csv(&mut self, text: impl BufRead, delimiter: u8) -> io::Result<()> {
        let mut csv =
            csv::ReaderBuilder::new().delimiter(delimiter).flexible(true).from_reader(text);
        let header = csv.headers().map_err(io::Error::other)?.clone();
        let message_column = header
            .iter()
            .position(|name| name.trim().trim_start_matches('@').eq_ignore_ascii_case("message"));
        if message_column.is_none() {
            self.format = Format::of(header.iter()).map_err(io::Error::other)?;
        }
        let (mut bytes, mut rows) = (csv::ByteRecord::new(), 0);
        while csv.read_byte_record(&mut bytes).map_err(to_io_error)? {
            let place = ("line", bytes.position().map_or(0, csv::Position::line));
            let cells: Result<Vec<_>, _> =
                bytes.iter().map(|cell| str::from_utf8(cell.trim_ascii())).collect();
            let Ok(cells) = cells else {
                self.count_unreadable(place, "it is not UTF-8 text");
                continue;
            };
            // Files that were joined have a header each, and a spreadsheet may leave empty rows.
            if cells.iter().copied().eq(header.iter().map(str::trim))
                || cells.iter().all(|cell| cell.is_empty())
            {
                continue;
            }
            rows += 1;
            if cells.len() != header.len() {
                let cause =
                    format!("it has {} cells, and the header has {}", cells.len(), header.len());
                self.count_unreadable(place, &cause);
            } else if cells.iter().any(|cell| cell.contains('\n')) {
                self.count_unreadable(
                    place,
                    "a cell has a line break, so a quote seems to be left open",
                );
            } else if let Some(column) = message_column {
                self.read_message(cells[column], place)?;
            } else {
                let values = cells.iter().map(|cell| if cell.is_empty() { "-" } else { *cell });
                match self.format.read(values) {
                    Ok(line) => (self.on_line)(line),
                    // A table in Athena that does not skip the files' headers has them as rows.
                    Err(_) if cells.contains(&"interface-id") => {}
                    Err(cause) => self.count_unreadable(place, &cause),
                }
            }
        }
        self.may_be_cut_short = rows == INSIGHTS_LIMIT;
        Ok(())
    }

    /// Reads a record that was wrapped in JSON or CSV.
    fn read_message(&mut self, message: &str, place: Place) -> io::Result<()> {
        let read = if message.trim().is_empty() {
            Err("its message is empty".into())
        } else {
            self.read_record(message, place)?
        };
        if let Err(cause) = read {
            self.count_unreadable(place, &cause);
        }
        Ok(())
    }

    /// Reads a record or a header whose fields are separated by spaces. The outer error ends the file, and the
    /// inner one is about this line alone.
    fn read_record(&mut self, line: &str, (unit, number): Place) -> io::Result<Result<(), String>> {
        let words = || line.split_ascii_whitespace();
        match self.format.read(Values::of(line)) {
            Ok(record) => (self.on_line)(record),
            Err(_) if words().next().is_none() => return Ok(Ok(())),
            // Files that were joined have a header each.
            Err(_) if Format::is_header(words()) => {
                self.format = Format::of(words()).map_err(io::Error::other)?;
            }
            Err(cause) if self.is_format_proven => return Ok(Err(cause)),
            Err(_) if line.trim().contains('\r') => {
                return Err(io::Error::other("its lines end in a carriage return alone"));
            }
            Err(cause) => {
                return Err(io::Error::other(format!(
                    "{unit} {number} is neither a header nor a record in the expected format: {cause}. Records in a custom format need a header, or `--flows-format`"
                )));
            }
        }
        self.is_format_proven = true;
        Ok(Ok(()))
    }

    fn count_unreadable(&mut self, (unit, number): Place, cause: &str) {
        self.unreadable += 1;
        self.first_problem.get_or_insert_with(|| format!("{unit} {number}: {cause}"));
    }
}

/// A place in a file, such as `("line", 7)`.
type Place = (&'static str, u64);

/// Appends the next line, up to [`MAX_LINE_BYTES`] of it, and returns the number of bytes.
fn next_line(text: &mut impl BufRead, bytes: &mut Vec<u8>) -> io::Result<usize> {
    text.take(MAX_LINE_BYTES as u64).read_until(b'\n', bytes)
}

/// An export from CloudWatch puts a time such as `2026-12-01T00:00:00.000Z` before each record.
fn without_export_time(line: &str) -> &str {
    let line = line.trim_ascii_start();
    match line.as_bytes() {
        [_, _, _, _, b'-', _, _, b'-', _, _, b'T', ..] => {
            line.trim_start_matches(|c: char| !c.is_ascii_whitespace())
        }
        _ => line,
    }
}

/// Keeps the kind of an I/O error, so that a truncated gzip file is still reported as cut off.
fn to_io_error(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(inner) => io::Error::new(inner.kind(), error),
        _ => io::Error::other(error),
    }
}
