//! One file of HCL, parsed within limits.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use hcl_edit::Span;
use hcl_edit::structure::Body;

use crate::config::Source;
use crate::import::value::{Evaluated, Problem};
use crate::model::Origin;

/// The parser limits nesting itself, but its time grows with the square of an object's keys.
/// nodegate answers any input within five seconds, and this leaves one for the rest.
const PARSE_TIME: Duration = Duration::from_secs(4);
/// Each punctuation mark can begin an expression, which costs the parser a few hundred bytes. The
/// largest valid configuration needs about half as many as this.
const MAX_PUNCTUATION: usize = 1_500_000;

pub struct File {
    source: Arc<Source>,
    pub body: Body,
}

impl File {
    pub fn parse(source: &Arc<Source>) -> Evaluated<Self> {
        let at = |line| Origin { file: source.name().into(), line };
        if source.text().bytes().filter(u8::is_ascii_punctuation).count() > MAX_PUNCTUATION {
            let why = format!("it has more than {MAX_PUNCTUATION} operators and separators");
            return Err(Problem::too_large(&at(1), why));
        }
        let input = Arc::clone(source);
        let (sender, receiver) = mpsc::channel();
        // An unoptimised parser needs more than a thread's usual stack for its 64 levels.
        let parser = std::thread::Builder::new().stack_size(64 << 20).spawn(move || {
            let _ = sender.send(hcl_edit::parser::parse_body(input.text()));
        });
        parser.map_err(|error| Problem::too_large(&at(1), error.to_string()))?;
        match receiver.recv_timeout(PARSE_TIME) {
            Ok(Ok(body)) => Ok(Self { source: Arc::clone(source), body }),
            Ok(Err(error)) => {
                let why = format!("not valid HCL: {}", error.message());
                Err(Problem::invalid(&at(error.location().line()), why))
            }
            Err(_) => {
                let why = format!("it could not be parsed in {} s", PARSE_TIME.as_secs());
                Err(Problem::too_large(&at(1), why))
            }
        }
    }

    pub fn origin(&self, node: &impl Span) -> Origin {
        self.source.span(node.span().unwrap_or_default()).origin()
    }
}
