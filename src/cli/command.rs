//! The grammar: every pattern as a command, then the tools.

use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::{Args, Command, Subcommand};

use super::run_options::RunOptions;
use super::step::{self, unknown_pattern};
use super::suite::{Suite, SuiteOptions};
use crate::engine::Step;
use crate::pattern::Registry;
use crate::report::cli::ReportCommand;
use crate::report::words::{lenient, read, usage};
use crate::{Result, refused};

#[derive(Subcommand)]
pub(super) enum Offline {
    /// List the patterns with their transports, and the built-in suites
    List,
    #[command(flatten)]
    Report(ReportCommand),
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the manual page, or write one for each command into a folder
    Man { folder: Option<PathBuf> },
    /// Help or the version.
    #[command(skip)]
    Text(String),
}

/// A command that starts MPI.
pub(super) enum Request {
    Pattern(Box<Step>, RunOptions),
    Suite(Box<Suite>, RunOptions),
    Doctor,
}

pub(super) enum Parsed {
    Offline(Offline),
    DryRun(Request),
    Launched(Request),
}

pub(super) fn command(registry: &Registry) -> Command {
    // Adding a group of options replaces the description, so that comes last.
    let patterns = registry.entries.iter().map(|entry| {
        RunOptions::augment_args(step::command(registry, entry)).about(entry.about.summary)
    });
    let suite = RunOptions::augment_args(SuiteOptions::command(registry, Command::new("suite")))
        .about("Run a built-in suite or a plan file, in one launch into one record");
    let doctor = Command::new("doctor")
        .about("Show how each host is set up, and what will fail; changes nothing");
    let command = Command::new("rankbench")
        .version(env!("CARGO_PKG_VERSION"))
        .subcommands(patterns)
        .subcommands([suite, doctor]);
    Offline::augment_subcommands(command)
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .long_about(None)
        .after_help(
            "Start patterns, suite and doctor with the launcher: mpirun -np 2 rankbench ping-pong\n\
             Exit status: 0 done; 1 the run failed; 2 it cannot be run as given; 3 a limit was \
             missed, or a regression, a suspect or a fault found.",
        )
        .subcommand_value_name("PATTERN|COMMAND")
        .subcommand_help_heading("Patterns and commands")
        .max_term_width(100)
        .mut_subcommands(lenient)
}

pub(super) fn parse(registry: &Registry, words: &[String]) -> Result<Parsed> {
    let command = command(registry);
    let known: Vec<_> = command.get_subcommands().map(|it| it.get_name().to_owned()).collect();
    let matches = match command.try_get_matches_from(words) {
        Ok(matches) => matches,
        Err(error) if !error.use_stderr() => {
            return Ok(Parsed::Offline(Offline::Text(error.to_string())));
        }
        Err(error) if error.kind() == ErrorKind::InvalidSubcommand => {
            return Err(unknown_pattern(&words[1], known));
        }
        Err(error) => return Err(usage(&error)),
    };
    let Some((name, arguments)) = matches.subcommand() else {
        return Err(refused!(
            "name a pattern, as in `mpirun -np 2 rankbench ping-pong`; `rankbench list` shows them"
        ));
    };
    let request = match (name, registry.find(name)) {
        (_, Some(entry)) => Request::Pattern(
            Box::new(step::build(registry, entry, arguments, words[1..].to_vec(), None)?),
            read(arguments)?,
        ),
        ("suite", _) => {
            Request::Suite(Box::new(Suite::new(registry, arguments)?), read(arguments)?)
        }
        ("doctor", _) => Request::Doctor,
        _ => return read(&matches).map(Parsed::Offline),
    };
    Ok(match request {
        Request::Pattern(_, RunOptions { dry_run: true, .. })
        | Request::Suite(_, RunOptions { dry_run: true, .. }) => Parsed::DryRun(request),
        request => Parsed::Launched(request),
    })
}
