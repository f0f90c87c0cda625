//! Errors, sorted by the exit status that they lead to.

use serde::{Deserialize, Serialize};

/// The exit status of a run that missed a limit, found a regression or named a suspect.
pub const EXIT_VERDICT: u8 = 3;

/// Why rankbench stopped. The text names the cause and, where there is one, the fix.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Error {
    /// The run failed: bad data, a hang or a transport error.
    #[error("{0}")]
    Failed(Box<str>),
    /// The request cannot be run as given.
    #[error("{0}")]
    Refused(Box<str>),
    /// One point cannot run. It is listed as skipped if others can.
    #[error("{0}")]
    Skipped(Box<str>),
    /// Links failed. A driver that has set a timeout may go on without them.
    #[error("{}", .0.text)]
    Link(Box<LinkError>),
}

/// Links that carry nothing, or whose transfers fail.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LinkError {
    /// The job's rank that noticed, and its peer.
    pub links: Vec<[usize; 2]>,
    /// What happened on the first.
    pub text: Box<str>,
}

/// A result with rankbench's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// The process's exit status for this error.
    pub fn status(&self) -> u8 {
        match self {
            Self::Failed(_) | Self::Link(_) => 1,
            Self::Refused(_) | Self::Skipped(_) => 2,
        }
    }

    /// The same error, saying where it happened.
    #[must_use]
    pub fn at(mut self, place: impl std::fmt::Display) -> Self {
        let text = self.text();
        *text = format!("{place}: {text}").into();
        self
    }

    /// The same error, with another sentence.
    #[must_use]
    pub fn and(mut self, sentence: impl std::fmt::Display) -> Self {
        let text = self.text();
        *text = format!("{text}. {sentence}").into();
        self
    }

    fn text(&mut self) -> &mut Box<str> {
        match self {
            Self::Failed(text) | Self::Refused(text) | Self::Skipped(text) => text,
            Self::Link(error) => &mut error.text,
        }
    }

    /// Says the error on standard error, and gives its exit status.
    pub fn report(&self) -> u8 {
        say(&format!("error: {self}"));
        self.status()
    }
}

/// Writes a line to standard error, whole, so that the ranks' lines do not mix. If that is closed,
/// there is nobody to tell.
pub fn say(text: &str) {
    let line = format!("rankbench: {text}\n");
    let _ = std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes());
}

/// An [`Error::Failed`] with a formatted text.
#[macro_export]
macro_rules! failed {
    ($($text:tt)*) => { $crate::Error::Failed(format!($($text)*).into()) };
}

/// An [`Error::Refused`] with a formatted text.
#[macro_export]
macro_rules! refused {
    ($($text:tt)*) => { $crate::Error::Refused(format!($($text)*).into()) };
}

/// An [`Error::Skipped`] with a formatted text.
#[macro_export]
macro_rules! skipped {
    ($($text:tt)*) => { $crate::Error::Skipped(format!($($text)*).into()) };
}
