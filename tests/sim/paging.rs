//! Pages as AWS may cut them: in an order that differs from one listing to the next, short, or
//! empty with a token.

use super::{Answer, Refusal, scramble};

/// A way in which a listing is wrong, though it succeeds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lie {
    /// Half of the page is missing, rounded up.
    Short,
    Empty,
    /// The item with this id or name is missing.
    Without(String),
    /// The next token is the one that was sent.
    RepeatedToken,
}

#[derive(Clone, Debug, Default)]
pub struct Pager {
    pub token: Option<String>,
    /// Sets the order of a new listing.
    pub salt: u64,
    /// Cuts pages shorter than was asked for.
    pub longest: Option<usize>,
    /// Puts an empty page before each other one.
    pub empty_pages: bool,
    pub lie: Option<Lie>,
}

impl Pager {
    /// One page of `items`, and the next token. `size` is `None` where the caller asked for all.
    ///
    /// A token is a place in the order, not a count, so a write between two pages hides nothing
    /// that was there throughout.
    pub fn page<T>(
        &self,
        items: impl IntoIterator<Item = T>,
        id: impl Fn(&T) -> &str,
        size: Option<usize>,
    ) -> Answer<(Vec<T>, Option<String>)> {
        let (salt, start, rested) = self.position()?;
        // The odd characters catch a client that does not encode the token.
        let token = |start: u64, rested: bool| Some(format!("{salt}/{start}+{rested}=="));
        if self.empty_pages && size.is_some() && !rested && self.lie != Some(Lie::RepeatedToken) {
            return Ok((Vec::new(), token(start, true)));
        }
        let placed = items.into_iter().map(|item| (scramble(salt, id(&item)), item));
        let mut placed: Vec<_> = placed.filter(|(place, _)| *place >= start).collect();
        placed.sort_unstable_by_key(|(place, _)| *place);
        let size = size.map_or(usize::MAX, |size| size.min(self.longest.unwrap_or(size)));
        let mut next = placed.get(size).and_then(|(place, _)| token(*place, false));
        let mut page: Vec<T> = placed.into_iter().take(size).map(|(_, item)| item).collect();
        match &self.lie {
            None => {}
            Some(Lie::Short) => page.truncate(page.len() / 2),
            Some(Lie::Empty) => (page, next) = (Vec::new(), None),
            Some(Lie::Without(hidden)) => page.retain(|item| id(item) != hidden),
            Some(Lie::RepeatedToken) => next = token(start, rested),
        }
        Ok((page, next))
    }

    fn position(&self) -> Answer<(u64, u64, bool)> {
        let Some(token) = &self.token else { return Ok((self.salt, 0, false)) };
        let read = || {
            let (salt, rest) = token.strip_suffix("==")?.split_once('/')?;
            let (start, rested) = rest.split_once('+')?;
            Some((salt.parse().ok()?, start.parse().ok()?, rested.parse().ok()?))
        };
        read().ok_or_else(|| Refusal::new("InvalidPaginationToken", "The token is not valid."))
    }
}
