//! Finding flow logs on disk, and reading them line by line.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::PathBuf;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use walkdir::WalkDir;

use super::record::{Format, Line};
use crate::model::{Code, Finding};

const BUFFER: usize = 1 << 17;
/// Far above a record with every field. It keeps a file of another kind from filling the memory.
const LONGEST_LINE: u64 = 1 << 16;

pub struct LogFile {
    path: PathBuf,
    pub bytes: u64,
}

/// What could not be read of one file.
pub(super) struct Trouble {
    pub count: u64,
    pub message: String,
}

/// The files, and all in the folders at any depth but the hidden ones. Each comes once.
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
        for entry in walk.filter_entry(|it| {
            it.depth() == 0 || !it.file_name().as_encoded_bytes().starts_with(b".")
        }) {
            let (metadata, path) = entry
                .and_then(|it| Ok((it.metadata()?, it.into_path())))
                .map_err(|it| error(it.to_string()))?;
            is_empty &= metadata.is_dir();
            if !metadata.is_dir()
                && seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone()))
            {
                files.push(LogFile { path, bytes: metadata.len() });
            }
        }
        if is_empty {
            return Err(error(format!("the folder {} has no files", path.display())));
        }
    }
    Ok(files)
}

impl LogFile {
    /// Goes on past a bad line, so that the rest is still judged.
    pub(super) fn read(
        &self,
        progress: &dyn Fn(u64),
        mut take: impl FnMut(Line<'_>),
    ) -> Option<Trouble> {
        let mut trouble: Option<Trouble> = None;
        let mut note = |cause: String| {
            trouble
                .get_or_insert_with(|| Trouble {
                    count: 0,
                    message: format!("{}{cause}", self.path.display()),
                })
                .count += 1;
        };
        let ended = self.open(progress).and_then(|text| lines(text, &mut take, &mut note));
        match ended {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                note(" is cut off".into());
            }
            Err(error) => note(format!(": {error}")),
            Ok(()) => {}
        }
        if let Some(Trouble { count: count @ 2.., message }) = &mut trouble {
            *message = format!("{message} (and {} more in that file)", *count - 1);
        }
        trouble
    }

    fn open<'a>(&self, progress: &'a dyn Fn(u64)) -> io::Result<impl BufRead + use<'a>> {
        let mut file = BufReader::with_capacity(BUFFER, Counted(File::open(&self.path)?, progress));
        let bytes: Box<dyn Read> = match file.fill_buf()? {
            [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(file)),
            [b'P', b'A', b'R', b'1', ..] => {
                return Err(io::Error::other(
                    "it is Parquet, and nodegate reads only the plain text format",
                ));
            }
            _ => Box::new(file),
        };
        Ok(BufReader::with_capacity(
            BUFFER,
            DecodeReaderBytesBuilder::new().strip_bom(true).utf8_passthru(true).build(bytes),
        ))
    }
}

fn lines(
    mut text: impl BufRead,
    take: &mut impl FnMut(Line<'_>),
    note: &mut impl FnMut(String),
) -> io::Result<()> {
    let (mut line, mut format) = (String::new(), None::<Format>);
    for number in 1_u64.. {
        line.clear();
        if text.by_ref().take(LONGEST_LINE).read_line(&mut line)? == 0 {
            break;
        }
        let cause = match format.as_ref().map(|it| it.read(&line)) {
            Some(Ok(record)) => {
                take(record);
                continue;
            }
            _ if line.trim().is_empty() => continue,
            // Files that were joined have a header each.
            _ if Format::is_header(&line) => {
                format = Some(Format::of(&line).map_err(io::Error::other)?);
                continue;
            }
            Some(Err(cause)) => cause,
            None => {
                let default = format.insert(Format::default());
                take(default.read(&line).map_err(|_| io::Error::other(format!("line {number} is neither a header with the fields' names, between spaces, nor a record in the default format")))?);
                continue;
            }
        };
        let hint = if line.ends_with('\n') { "" } else { ", so the file seems to be cut off" };
        note(format!(", line {number}: {cause}{hint}"));
    }
    format.map(drop).ok_or_else(|| io::Error::other("it is empty"))
}

struct Counted<'a>(File, &'a dyn Fn(u64));

impl Read for Counted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|bytes| self.1(*bytes as u64))
    }
}
