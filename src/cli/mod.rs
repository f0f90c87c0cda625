//! The command line.

mod command;
mod dry_run;
mod launch;
mod measure;
mod offline;
mod outputs;
mod plan;
mod step;
mod suite;
mod transports;

use std::process::ExitCode;
use std::sync::Arc;

use crate::host::launcher::Launcher;
use crate::pattern::Registry;
use crate::{Error, Result, report};

/// Runs the command that the process was started with, offering `registry`'s patterns.
///
/// Call it once, at the start of `main`, before any thread is started.
pub fn main(registry: &Registry) -> ExitCode {
    let (launcher, words) = (Launcher::detect(), command::tidy(std::env::args_os()));
    let speaks = launcher.is_none_or(|launcher| launcher.rank == 0);
    let parsed = words.clone().and_then(|words| command::parse(registry, &words));
    let words = words.unwrap_or_default();
    let journal = || speaks.then(|| Arc::new(outputs::provisional(&words)));
    let status = match parsed {
        Ok(command::Parsed::Offline(offline)) if speaks => {
            offline.run(registry).unwrap_or_else(|error| complain(&error))
        }
        Ok(command::Parsed::Offline(_)) => 0,
        Ok(command::Parsed::Launched(request)) => {
            launch::run(registry, &words, Ok(request), journal())
        }
        // The other ranks may have been given something else, and would wait for this one.
        Err(error) if launcher.is_some_and(|launcher| launcher.size > 1) => {
            launch::run(registry, &words, Err(error), journal())
        }
        Err(error) => complain(&journal().map_or(error.clone(), |journal| journal.fail(error))),
    };
    ExitCode::from(status)
}

/// Reports an error, and gives its exit status.
fn complain(error: &Error) -> u8 {
    report::say(&format!("error: {error}"));
    error.status()
}

/// The exit status of a command that ran to its end.
fn verdict(is_bad: bool) -> Result<u8> {
    Ok(if is_bad { crate::EXIT_VERDICT } else { 0 })
}
