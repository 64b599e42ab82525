//! Draws rows in aligned columns, wrapped to the output's width.

use std::fmt::Write;

use anstyle::Style;

use super::style::{WIDTH, wrap};
use crate::model::text::printable;

const GAP: usize = 2;
/// If a cell has less room than this, it is moved to a line of its own instead of being wrapped.
const NARROWEST: usize = 22;
/// A longer cell does not widen its column. It moves only the rest of its own row.
const WIDEST_CELL: usize = 44;

pub type Row = Vec<(Style, String)>;

pub struct Table {
    /// Where each column begins.
    starts: Vec<usize>,
}

impl Table {
    pub fn fitting<'a>(indent: usize, rows: impl IntoIterator<Item = &'a Row>) -> Self {
        let mut widths: Vec<usize> = Vec::new();
        for row in rows {
            widths.resize(widths.len().max(row.len()), 0);
            for (width, (_, text)) in widths.iter_mut().zip(row) {
                let length = printable(text).chars().count();
                if length <= WIDEST_CELL {
                    *width = length.max(*width);
                }
            }
        }
        let mut starts = vec![indent];
        for width in widths {
            starts.push(starts[starts.len() - 1] + width + GAP);
        }
        Self { starts }
    }

    /// A cell that does not fit is wrapped in its column, or else goes below the row.
    pub fn draw(&self, out: &mut String, row: &Row) {
        let mut cursor = 0;
        for ((style, text), &column) in row.iter().zip(&self.starts) {
            if text.is_empty() {
                continue;
            }
            let words = printable(text);
            let longest = words.split(' ').map(|word| word.chars().count()).max().unwrap_or(0);
            let width_needed = words.chars().count().min(NARROWEST).max(longest);
            let mut start = if cursor == 0 { column } else { column.max(cursor + GAP) };
            if cursor > 0 && start + width_needed > WIDTH {
                out.push('\n');
                (cursor, start) = (0, self.starts[0] + 2 * GAP);
            }
            let indent = " ".repeat(start);
            for (number, line) in wrap(text, &indent, &indent).iter().enumerate() {
                if number > 0 {
                    out.push('\n');
                    cursor = 0;
                }
                let _ = write!(out, "{}{style}{}{style:#}", &indent[cursor..], line.trim_start());
                cursor = line.chars().count();
            }
        }
        out.push('\n');
    }
}

/// Text of one style, wrapped, with further lines indented a little more.
pub fn paragraph(out: &mut String, style: Style, indent: usize, text: &str) {
    for line in wrap(text, &" ".repeat(indent), &" ".repeat(indent + GAP)) {
        let _ = writeln!(out, "{style}{line}{style:#}");
    }
}

/// Draws a whole table, indented and followed by an empty line.
pub fn all(out: &mut String, rows: &[Row]) {
    let table = Table::fitting(2, rows);
    for row in rows {
        table.draw(out, row);
    }
    out.push('\n');
}
