//! The command line.

mod absent;
mod command;
mod conditions;
mod dry_run;
mod launch;
mod measure;
mod offline;
mod outputs;
mod plan;
mod run_options;
mod step;
mod suite;
mod transports;

use std::process::ExitCode;
use std::sync::Arc;

use self::command::Parsed;
use self::measure::Launch;
use crate::engine::Watchdog;
use crate::host::launcher::Launcher;
use crate::pattern::Registry;
use crate::record::Record;
use crate::report::output::Output;
use crate::report::words;
use crate::transport::Control;
use crate::{Result, refused};

/// Runs the command that the process was started with, offering `registry`'s patterns.
///
/// Call it once, at the start of `main`, before any thread is started.
pub fn main(registry: &Registry) -> ExitCode {
    let (launcher, words) = (Launcher::detect(), words::tidy(std::env::args_os()));
    let speaks = launcher.is_none_or(|launcher| launcher.rank == 0);
    let parsed = words.clone().and_then(|words| command::parse(registry, &words));
    let words = words.unwrap_or_default();
    let journal = || speaks.then(|| Arc::new(outputs::provisional(&words)));
    let status = match parsed {
        Ok(Parsed::Offline(offline)) if speaks => {
            offline.run(registry).unwrap_or_else(|error| error.report())
        }
        Ok(Parsed::DryRun(request)) if speaks => dry_run::dry_run(registry, request)
            .and_then(|text| Output::stdout().print(&text))
            .map_or_else(|error| error.report(), |()| 0),
        Ok(Parsed::Offline(_) | Parsed::DryRun(_)) => 0,
        Ok(Parsed::Launched(request)) => launch::run(registry, &words, Ok(request), journal()),
        // The other ranks may have been given something else, and would wait for this one.
        Err(error) if launcher.is_some_and(|launcher| launcher.size > 1) => {
            launch::run(registry, &words, Err(error), journal())
        }
        Err(error) => journal().map_or(error.clone(), |journal| journal.fail(error)).report(),
    };
    ExitCode::from(status)
}

/// Runs a pattern's or a suite's command, such as `["rankbench", "ping-pong"]`, on a job that the
/// caller has started, and gives rank 0 the record. It prints no table, and no watchdog runs.
pub fn measure_on(
    control: &Control,
    registry: &Registry,
    words: &[&str],
) -> Result<Option<Record>> {
    let words = words::tidy(words.iter().map(Into::into))?;
    let (Parsed::Launched(request), watchdog) =
        (command::parse(registry, &words)?, Watchdog::asleep()?)
    else {
        return Err(refused!("that command measures nothing; name a pattern or a suite"));
    };
    let launch = Launch { control, watchdog: &watchdog, words: &words, mpi: None, absent: &[] };
    Ok(launch.measure(registry, request)?.1.map(|journal| journal.read(Record::clone)))
}
