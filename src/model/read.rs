//! What became of a read. "Nothing there" is an answer; not having asked, or a failure, is none.

use super::Failure;

#[derive(Clone, Debug, Default)]
pub enum Read<T> {
    #[default]
    NotAsked,
    Failed(Failure),
    Whole(T),
}

impl<T> Read<T> {
    pub fn whole(&self) -> Option<&T> {
        if let Self::Whole(answer) = self { Some(answer) } else { None }
    }

    pub fn whole_mut(&mut self) -> Option<&mut T> {
        if let Self::Whole(answer) = self { Some(answer) } else { None }
    }

    pub fn failure(&self) -> Option<&Failure> {
        if let Self::Failed(failure) = self { Some(failure) } else { None }
    }

    pub fn was_asked(&self) -> bool {
        !matches!(self, Self::NotAsked)
    }
}

impl<T> From<Result<T, Failure>> for Read<T> {
    fn from(reply: Result<T, Failure>) -> Self {
        reply.map_or_else(Self::Failed, Self::Whole)
    }
}
