//! Finds flow logs on disk, and unpacks each into text.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::PathBuf;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use walkdir::{DirEntry, WalkDir};

use super::format::Format;
use super::reader::Reader;
use super::record::Line;
use crate::model::{Code, Finding};
use crate::report::flows::Problem;

const BUFFER_BYTES: usize = 1 << 17;
const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];
/// CloudWatch gzips what it sends to Firehose, which can be set to gzip it again.
const MAX_GZIP_LAYERS: usize = 2;

const FETCH_AGAIN: &str = "download the file again and do not edit it, or leave it out";
const CONVERT_PARQUET: &str = "turn it into CSV: download the result of an Athena query, or run `duckdb -c \"COPY (FROM 'FOLDER/**/*.parquet') TO 'flows.csv'\"`";

pub struct LogFile {
    path: PathBuf,
    pub bytes: u64,
}

/// How the reading of one file went.
#[derive(Default)]
pub(super) struct ReadOutcome {
    /// How many records could not be read. A file that ends early counts as one.
    pub unreadable: u64,
    /// The first reason why something could not be read.
    pub problem: Option<Problem>,
    /// The file's name, if it looks like a query's result that reached a limit on rows.
    pub cut_short: Option<String>,
}

/// Lists the given files, and the logs in the given folders at any depth, without duplicates.
pub fn find(paths: &[PathBuf]) -> Result<Vec<LogFile>, Box<Finding>> {
    let unreadable = |message: String| {
        Box::new(
            Finding::new(Code::FlowsUnreadable, message)
                .fix("give `--flows` a flow log, or a folder of them"),
        )
    };
    let (mut files, mut seen) = (Vec::new(), BTreeSet::new());
    for path in paths {
        let walk = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
        let mut is_empty = true;
        for entry in walk.filter_entry(|entry| entry.depth() == 0 || may_be_a_log(entry)) {
            let entry = entry.map_err(|error| unreadable(error.to_string()))?;
            let metadata = entry.metadata().map_err(|error| unreadable(error.to_string()))?;
            if metadata.is_dir() {
                continue;
            }
            // Opening a pipe waits for a writer. So a pipe is accepted only as an argument, such as `<(…)`.
            if !metadata.is_file() && entry.depth() > 0 {
                return Err(unreadable(format!(
                    "{} is a pipe or a device, not a file",
                    entry.path().display()
                )));
            }
            is_empty = false;
            let path = entry.into_path();
            if seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())) {
                files.push(LogFile { path, bytes: metadata.len() });
            }
        }
        if is_empty {
            return Err(unreadable(format!("the folder {} has no files", path.display())));
        }
    }
    Ok(files)
}

/// An export from CloudWatch leaves a test file beside its results, and Athena a description of the columns.
fn may_be_a_log(entry: &DirEntry) -> bool {
    let name = entry.file_name().as_encoded_bytes();
    !name.starts_with(b".") && name != b"aws-logs-write-test" && !name.ends_with(b".csv.metadata")
}

impl LogFile {
    /// Passes each record to `on_line`. It goes on after a bad record, so that the rest are still judged.
    pub(super) fn read(
        &self,
        format: &Format,
        progress: &dyn Fn(u64),
        on_line: &mut impl FnMut(Line<'_>),
    ) -> ReadOutcome {
        let mut reader = Reader::new(format, on_line);
        let result = self.open(progress).and_then(|text| reader.read(text));
        let Reader { mut unreadable, first_problem, may_be_cut_short, .. } = reader;
        let name = self.path.display();
        let mut problem = first_problem.map(|cause| (format!("{name}, {cause}"), FETCH_AGAIN));
        if let Err(error) = result {
            unreadable += 1;
            problem.get_or_insert_with(|| match error.kind() {
                io::ErrorKind::UnexpectedEof => (format!("{name} is cut off"), FETCH_AGAIN),
                io::ErrorKind::Unsupported => (format!("{name}: {error}"), CONVERT_PARQUET),
                _ => (format!("{name}: {error}"), FETCH_AGAIN),
            });
        }
        let more = if unreadable > 1 {
            format!(" (and {} more in that file)", unreadable - 1)
        } else {
            String::new()
        };
        ReadOutcome {
            unreadable,
            problem: problem.map(|(message, fix)| Problem { message: message + &more, fix }),
            cut_short: may_be_cut_short.then(|| name.to_string()),
        }
    }

    fn open<'a>(&self, progress: &'a dyn Fn(u64)) -> io::Result<impl BufRead + use<'a>> {
        let file = ProgressReader { file: File::open(&self.path)?, progress };
        let mut bytes: Box<dyn BufRead> = Box::new(BufReader::with_capacity(BUFFER_BYTES, file));
        for _ in 0..MAX_GZIP_LAYERS {
            if bytes.fill_buf()?.starts_with(GZIP_MAGIC) {
                bytes =
                    Box::new(BufReader::with_capacity(BUFFER_BYTES, MultiGzDecoder::new(bytes)));
            }
        }
        if bytes.fill_buf()?.starts_with(b"PAR1") {
            return Err(io::Error::new(
                io::ErrorKind::Unsupported,
                "it is Parquet, which nodegate does not read",
            ));
        }
        let text = DecodeReaderBytesBuilder::new().strip_bom(true).utf8_passthru(true).build(bytes);
        Ok(BufReader::with_capacity(BUFFER_BYTES, text))
    }
}

struct ProgressReader<'a> {
    file: File,
    progress: &'a dyn Fn(u64),
}

impl Read for ProgressReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read(buffer).inspect(|bytes| (self.progress)(*bytes as u64))
    }
}
