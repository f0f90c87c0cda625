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
}

/// A result with rankbench's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// The process's exit status for this error.
    pub fn status(&self) -> u8 {
        match self {
            Self::Failed(_) => 1,
            Self::Refused(_) | Self::Skipped(_) => 2,
        }
    }

    /// The same error, saying where it happened.
    #[must_use]
    pub fn at(mut self, place: impl std::fmt::Display) -> Self {
        let (Self::Failed(text) | Self::Refused(text) | Self::Skipped(text)) = &mut self;
        *text = format!("{place}: {text}").into();
        self
    }

    /// The same error, with another sentence.
    #[must_use]
    pub(crate) fn and(mut self, sentence: impl std::fmt::Display) -> Self {
        let (Self::Failed(text) | Self::Refused(text) | Self::Skipped(text)) = &mut self;
        *text = format!("{text}. {sentence}").into();
        self
    }

    /// Ends the job from a place where the other ranks cannot be told. The watchdog reports it.
    pub(crate) fn raise(self) -> ! {
        std::panic::panic_any(self)
    }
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
