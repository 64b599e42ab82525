//! Finding flow logs on disk, and turning each into text.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::PathBuf;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use walkdir::{DirEntry, WalkDir};

use super::forms::Reader;
use super::record::{Format, Line};
use crate::model::{Code, Finding};
use crate::report::flows::Problem;

const BUFFER: usize = 1 << 17;
/// CloudWatch gzips what it sends to Firehose, which can be set to gzip it again.
const MOST_GZIP_LAYERS: usize = 2;

const FETCH_AGAIN: &str = "fetch the file again as AWS has it, or leave it out";
const CONVERT_PARQUET: &str = "turn it into CSV: download the result of an Athena query, or run `duckdb -c \"COPY (FROM 'FOLDER/**/*.parquet') TO 'flows.csv'\"`";

pub struct LogFile {
    path: PathBuf,
    pub bytes: u64,
}

/// How the reading of one file went.
#[derive(Default)]
pub(super) struct FileRead {
    /// How many records could not be read. A file that ends early counts as one.
    pub unreadable: u64,
    /// The first of those.
    pub problem: Option<Problem>,
    /// The file's name, if it looks like a query's result that reached a limit on rows.
    pub cut_short: Option<String>,
}

/// The files, and all the logs in the folders at any depth. Each comes once.
pub fn find(paths: &[PathBuf]) -> Result<Vec<LogFile>, Box<Finding>> {
    let error = |message: String| {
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
            let entry = entry.map_err(|it| error(it.to_string()))?;
            let metadata = entry.metadata().map_err(|it| error(it.to_string()))?;
            if metadata.is_dir() {
                continue;
            }
            // To open a pipe is to wait for its writer. One that is named, as `<(…)` is, has one.
            if !metadata.is_file() && entry.depth() > 0 {
                return Err(error(format!(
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
            return Err(error(format!("the folder {} has no files", path.display())));
        }
    }
    Ok(files)
}

/// Beside its results, an export from CloudWatch leaves a test file, and Athena a description of the columns.
fn may_be_a_log(entry: &DirEntry) -> bool {
    let name = entry.file_name().as_encoded_bytes();
    !name.starts_with(b".") && name != b"aws-logs-write-test" && !name.ends_with(b".csv.metadata")
}

impl LogFile {
    /// Goes on past a bad record, so that the rest is still judged.
    pub(super) fn read(
        &self,
        format: &Format,
        progress: &dyn Fn(u64),
        take: &mut impl FnMut(Line<'_>),
    ) -> FileRead {
        let mut reader = Reader::new(format, take);
        let ended = self.open(progress).and_then(|text| reader.read(text));
        let Reader { mut unreadable, first_problem, may_be_cut_short, .. } = reader;
        let name = self.path.display();
        let mut problem = first_problem.map(|cause| (format!("{name}, {cause}"), FETCH_AGAIN));
        if let Err(error) = ended {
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
        FileRead {
            unreadable,
            problem: problem.map(|(message, fix)| Problem { message: message + &more, fix }),
            cut_short: may_be_cut_short.then(|| name.to_string()),
        }
    }

    fn open<'a>(&self, progress: &'a dyn Fn(u64)) -> io::Result<impl BufRead + use<'a>> {
        let file = Counted(File::open(&self.path)?, progress);
        let mut bytes: Box<dyn BufRead> = Box::new(BufReader::with_capacity(BUFFER, file));
        for _ in 0..MOST_GZIP_LAYERS {
            if bytes.fill_buf()?.starts_with(&[0x1f, 0x8b]) {
                bytes = Box::new(BufReader::with_capacity(BUFFER, MultiGzDecoder::new(bytes)));
            }
        }
        if bytes.fill_buf()?.starts_with(b"PAR1") {
            return Err(io::Error::new(
                io::ErrorKind::Unsupported,
                "it is Parquet, which nodegate does not read",
            ));
        }
        let text = DecodeReaderBytesBuilder::new().strip_bom(true).utf8_passthru(true).build(bytes);
        Ok(BufReader::with_capacity(BUFFER, text))
    }
}

struct Counted<'a>(File, &'a dyn Fn(u64));

impl Read for Counted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|bytes| self.1(*bytes as u64))
    }
}
