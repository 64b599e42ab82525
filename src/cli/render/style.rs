//! The colours and the width of all text output.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};

use crate::model::text::printable;

/// Text is wrapped at this width. Only rules to paste, and single words that are longer, may exceed
/// it.
pub const WIDTH: usize = 100;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const RED: Style = AnsiColor::Red.on_default();

/// Breaks text at spaces, so that ids and paths stay whole.
pub fn wrap(text: &str, first_indent: &str, indent: &str) -> Vec<String> {
    let options = textwrap::Options::new(WIDTH)
        .initial_indent(first_indent)
        .subsequent_indent(indent)
        .break_words(false)
        .word_separator(textwrap::WordSeparator::AsciiSpace)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .wrap_algorithm(textwrap::WrapAlgorithm::FirstFit);
    textwrap::wrap(&printable(text), options).into_iter().map(Into::into).collect()
}

/// Prints lines for the user to paste into the configuration. They are indented as in the file, and
/// never wrapped.
pub fn lines_to_paste(out: &mut String, lines: &[String]) {
    const MAX_LINES: usize = 120;
    for line in lines.iter().take(MAX_LINES) {
        let _ = writeln!(out, "  {}", printable(line));
    }
    if lines.len() > MAX_LINES {
        let _ =
            writeln!(out, "  # and {} more, which `--output json` lists", lines.len() - MAX_LINES);
    }
}
