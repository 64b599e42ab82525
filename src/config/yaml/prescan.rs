//! Scans the tokens for input that must be refused before `serde_yaml` sees it.
//!
//! That parser takes quadratic time on deeply nested brackets and on `%TAG` lines, loads a whole
//! document before it can be stopped, and resolves aliases wrongly after an anchor is redefined.
//! This scanner splits tokens exactly as libyaml does, and leaves all other errors to the parser.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::{Budget, MAX_DEPTH, too_deep, too_large, too_many_values};
use crate::config::{Diagnostic, Source, quote};

/// The parser converts a number again for each alias of it, which the budget does not count.
const MAX_NUMBER_LENGTH: usize = 64;

pub fn check(source: &Arc<Source>, budget: &Budget) -> Result<(), Diagnostic> {
    if source.text().len() > super::MAX_BYTES {
        return Err(too_large().at(&source.span(0..0)));
    }
    check_characters(source)?;
    let mut scanner = Scanner {
        source,
        bytes: source.text().as_bytes(),
        at: 0,
        line_start: 0,
        brackets: 0,
        indents: Vec::new(),
        key_column: None,
        anchors: BTreeMap::new(),
        // A value takes at most two tokens: itself, and the `-`, `,` or `:` before it.
        tokens_left: 2 * budget.values + 1,
        max_values: budget.max_values,
    };
    while scanner.skip_to_token() {
        let start = scanner.at;
        scanner.token().map_err(|error| error.at(&source.span(start..scanner.at)))?;
    }
    Ok(())
}

/// Refuses the characters that YAML forbids, and those that end a line for the parser but not on
/// screen. With the latter, text that looks like part of a comment would be configuration.
fn check_characters(source: &Arc<Source>) -> Result<(), Diagnostic> {
    let is_refused = |c| {
        matches!(c, '\0'..='\x08' | '\x0b'..='\x1f' | '\x7f'..='\u{9f}')
            || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
    };
    let Some((at, c)) = source.text().char_indices().find(|(_, c)| is_refused(*c)) else {
        return Ok(());
    };
    let fix = match c {
        '\0' => "save the file as UTF-8; UTF-16 is read only with a byte order mark",
        '\u{feff}' => "remove it: it is a byte order mark, which may only start a file",
        _ => "remove it, and save the file as UTF-8",
    };
    let message = format!("the invisible character U+{:04X} is not allowed", u32::from(c));
    Err(Diagnostic::new(message).fix(fix).at(&source.span(at..at + 1)))
}

struct Scanner<'a> {
    source: &'a Arc<Source>,
    bytes: &'a [u8],
    at: usize,
    line_start: usize,
    brackets: usize,
    /// The columns of the block lists and maps that are open.
    indents: Vec<usize>,
    /// The column at which the key starts, if a `:` follows on this line.
    key_column: Option<usize>,
    anchors: BTreeMap<&'a str, Range<usize>>,
    tokens_left: usize,
    max_values: usize,
}

impl Scanner<'_> {
    /// Returns 0 past the end. That is unambiguous, because `check_characters` refuses NUL.
    fn peek(&self, ahead: usize) -> u8 {
        if self.at + ahead < self.bytes.len() { self.bytes[self.at + ahead] } else { 0 }
    }

    fn is_blank(&self, ahead: usize) -> bool {
        matches!(self.peek(ahead), b' ' | b'\t' | b'\n' | 0)
    }

    fn column(&self) -> usize {
        self.at - self.line_start
    }

    fn step(&mut self) {
        if self.peek(0) == b'\n' {
            self.line_start = self.at + 1;
            self.key_column = None;
        }
        self.at += 1;
    }

    fn skip(&mut self, should_skip: impl Fn(u8) -> bool) {
        while self.at < self.bytes.len() && should_skip(self.bytes[self.at]) {
            self.step();
        }
    }

    fn skip_blanks(&mut self) {
        self.skip(|byte| matches!(byte, b' ' | b'\t' | b'\n'));
    }

    fn skip_line(&mut self) {
        self.skip(|byte| byte != b'\n');
    }

    fn skip_to_token(&mut self) -> bool {
        self.skip_blanks();
        while self.peek(0) == b'#' {
            self.skip_line();
            self.skip_blanks();
        }
        self.peek(0) != 0
    }

    fn at_document_marker(&self) -> bool {
        self.at == self.line_start
            && matches!(self.bytes.get(self.at..self.at + 3), Some(b"---" | b"..."))
            && self.is_blank(3)
    }

    /// The minimum column at which a value can continue on the next line.
    fn inner_column(&self) -> usize {
        self.indents.last().map_or(0, |indent| indent + 1)
    }

    fn token(&mut self) -> Result<(), Diagnostic> {
        let (byte, column, in_block) = (self.peek(0), self.column(), self.brackets == 0);
        if !matches!(byte, b']' | b'}' | b'&' | b'!') {
            self.tokens_left =
                self.tokens_left.checked_sub(1).ok_or_else(|| too_many_values(self.max_values))?;
        }
        if in_block {
            while self.indents.pop_if(|indent| *indent > column).is_some() {}
            self.key_column.get_or_insert(column);
        }
        match byte {
            b'%' if column == 0 => {
                self.skip_line();
                if self.bytes[self.line_start..].starts_with(b"%TAG") {
                    return Err(Diagnostic::new("`%TAG` is not supported").fix("remove this line"));
                }
            }
            b'-' | b'.' if self.at_document_marker() => {
                self.at += 3;
                self.indents.clear();
                self.anchors.clear();
            }
            b'[' | b'{' | b']' | b'}' | b',' => {
                self.at += 1;
                self.brackets += usize::from(matches!(byte, b'[' | b'{'));
                self.brackets -= usize::from(matches!(byte, b']' | b'}') && !in_block);
            }
            b'?' | b':' if !in_block => self.at += 1,
            b'-' | b'?' | b':' if self.is_blank(1) => {
                self.at += 1;
                let indent = self.key_column.take().filter(|_| byte == b':').unwrap_or(column);
                if in_block && indent >= self.inner_column() {
                    self.indents.push(indent);
                }
            }
            b'&' | b'*' => self.anchor_or_alias()?,
            b'!' if self.peek(1) == b'<' => self.skip(|byte| !b"> \t\n".contains(&byte)),
            b'!' => self.skip(|byte| !b",[]{} \t\n".contains(&byte)),
            b'|' | b'>' if in_block => self.block_scalar(),
            b'\'' | b'"' => self.quoted_scalar(byte),
            _ => self.plain_scalar()?,
        }
        if byte == b'!' && self.peek(0) == b'>' {
            self.at += 1;
        }
        if self.brackets + self.indents.len() > MAX_DEPTH { Err(too_deep()) } else { Ok(()) }
    }

    fn anchor_or_alias(&mut self) -> Result<(), Diagnostic> {
        let start = self.at;
        self.at += 1;
        self.skip(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'));
        let name = &self.source.text()[start..self.at];
        if name.starts_with('&')
            && let Some(first) = self.anchors.insert(name, start..self.at)
        {
            return Err(Diagnostic::new(format!("the anchor {} is defined twice", quote(name)))
                .also(&self.source.span(first), "first defined here")
                .fix("give each anchor a name of its own"));
        }
        Ok(())
    }

    /// An escaped `''` is scanned as two adjacent scalars, which end at the same place.
    fn quoted_scalar(&mut self, quote: u8) {
        self.at += 1;
        while self.peek(0) != quote && self.peek(0) != 0 {
            if quote == b'"' && self.peek(0) == b'\\' {
                self.at += 1;
            }
            self.step();
        }
        self.at += 1;
    }

    fn block_scalar(&mut self) {
        self.at += 1;
        let explicit_indent = [self.peek(0), self.peek(1)]
            .into_iter()
            .take_while(|byte| matches!(byte, b'+' | b'-' | b'1'..=b'9'))
            .find(u8::is_ascii_digit)
            .map(|digit| self.indents.last().unwrap_or(&0) + usize::from(digit - b'0'));
        let skip_to_text = |scanner: &mut Self| {
            scanner.skip_line();
            scanner.skip(|byte| matches!(byte, b' ' | b'\n'));
        };
        skip_to_text(self);
        let indent = explicit_indent.unwrap_or(self.column().max(self.inner_column()).max(1));
        while self.peek(0) != 0 && self.column() >= indent {
            skip_to_text(self);
        }
    }

    fn plain_scalar(&mut self) -> Result<(), Diagnostic> {
        let (start, in_block) = (self.at, self.brackets == 0);
        self.at += 1;
        let mut end = self.at;
        loop {
            match self.peek(0) {
                0 => break,
                b':' if self.is_blank(1) => break,
                b',' | b'[' | b']' | b'{' | b'}' if !in_block => break,
                b' ' | b'\t' | b'\n' => {
                    self.skip_blanks();
                    let outdented = in_block && self.column() < self.inner_column();
                    if outdented || self.peek(0) == b'#' || self.at_document_marker() {
                        break;
                    }
                }
                _ => {
                    self.at += 1;
                    end = self.at;
                }
            }
        }
        if end - start > MAX_NUMBER_LENGTH && is_number(&self.source.text()[start..end]) {
            return Err(Diagnostic::new("this number is too long").fix("put it in quotes"));
        }
        Ok(())
    }
}

fn is_number(text: &str) -> bool {
    let unsigned = text.trim_start_matches(['+', '-']);
    text.parse::<f64>().is_ok() || matches!(unsigned.get(..2), Some("0x" | "0o" | "0b"))
}
