//! Splits a record at its spaces, eight bytes at a time. This is the innermost loop of a replay, where
//! `split_ascii_whitespace` takes a third longer.

/// The values of a line: what stands between spaces, tabs and other control characters.
pub struct Values<'a> {
    line: &'a str,
    /// Where the next value begins.
    start: usize,
    /// Where the eight bytes that `gaps` is about end.
    scanned: usize,
    /// The top bit of each of those bytes that is a gap, and has not been passed yet.
    gaps: u64,
}

impl<'a> Values<'a> {
    pub fn of(line: &'a str) -> Self {
        Self { line, start: 0, scanned: 0, gaps: 0 }
    }
}

impl<'a> Iterator for Values<'a> {
    type Item = &'a str;

    #[inline]
    fn next(&mut self) -> Option<&'a str> {
        loop {
            while self.gaps == 0 {
                self.gaps = gaps(self.line.as_bytes().get(self.scanned..)?);
                self.scanned += 8;
            }
            let end = self.scanned - 8 + self.gaps.trailing_zeros() as usize / 8;
            self.gaps &= self.gaps - 1;
            let start = std::mem::replace(&mut self.start, end + 1);
            if start < end {
                return self.line.get(start..end);
            }
        }
    }
}

/// For each of the first eight bytes, its top bit is set if it is a space or below. Bytes past the end are spaces.
#[inline]
fn gaps(bytes: &[u8]) -> u64 {
    const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
    let padded = || std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(b' '));
    let word = u64::from_le_bytes(bytes.first_chunk().copied().unwrap_or_else(padded));
    // Adding 0x5f to seven bits carries into the eighth just if they are above 0x20.
    let is_above_a_space = ((word & (0x7f * EACH_BYTE)) + 0x5f * EACH_BYTE) | word;
    !is_above_a_space & (0x80 * EACH_BYTE)
}

#[cfg(test)]
mod tests {
    use super::Values;

    #[test]
    fn it_splits_as_the_standard_library_does() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let pieces = (0..rng.usize(..30))
                .map(|_| rng.choice([" ", "\t", "\r\n", "!", "ab", "é", "\u{a0}", "\u{7f}"]));
            let line: String = pieces.flatten().collect();
            assert!(Values::of(&line).eq(line.split_ascii_whitespace()), "{line:?}");
        }
    }
}
