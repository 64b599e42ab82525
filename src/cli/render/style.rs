//! The colours and the width of all text output.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};

use crate::model::text::printable;

/// Every line fits this many columns, unless it is a rule to paste, or one name alone is longer.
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

/// They are not wrapped, and are indented as a file has them.
pub fn lines_to_paste(out: &mut String, lines: &[String]) {
    const MOST_LINES: usize = 120;
    for line in lines.iter().take(MOST_LINES) {
        let _ = writeln!(out, "  {}", printable(line));
    }
    if lines.len() > MOST_LINES {
        let _ =
            writeln!(out, "  # and {} more, which `--output json` lists", lines.len() - MOST_LINES);
    }
}
