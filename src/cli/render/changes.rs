//! Draws a diff for a terminal, in colour.

use std::fmt::Write;

use super::diff;
use super::style::{BOLD, DIM, GREEN, RED, YELLOW, wrap};
use crate::report::Report;

pub fn changes(report: &Report) -> String {
    let mut out = String::new();
    let diff = diff::Diff::of(report);
    for section in &diff.sections {
        let _ = writeln!(out, "{BOLD}{}{BOLD:#}  {DIM}{}{DIM:#}\n", section.cluster, section.place);
        for block in &section.blocks {
            for line in wrap(&block.title, "  ", "  ") {
                let _ = writeln!(out, "{BOLD}{line}{BOLD:#}");
            }
            for line in block.notes.iter().flat_map(|note| wrap(note, "  ", "  ")) {
                let _ = writeln!(out, "{DIM}{line}{DIM:#}");
            }
            block.lines.iter().for_each(|line| draw_line(&mut out, line));
            out.push('\n');
        }
    }
    for line in diff.notes.iter().flat_map(|note| wrap(note, "", "  ")) {
        let _ = writeln!(out, "{DIM}{line}{DIM:#}");
    }
    if !diff.notes.is_empty() {
        out.push('\n');
    }
    out
}

pub fn draw_line(out: &mut String, line: &diff::Line) {
    let style = match line.sign {
        '+' => GREEN,
        '-' => RED,
        _ => YELLOW,
    };
    let _ = write!(out, "    {style}{} {}{style:#}", line.sign, line.text);
    let _ = if line.note.is_empty() {
        writeln!(out)
    } else {
        writeln!(out, "  {DIM}{}{DIM:#}", line.note)
    };
    for more in &line.more {
        let _ = writeln!(out, "{DIM}{more}{DIM:#}");
    }
}
