//! The grammar: every pattern as a command, then the tools.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::error::ErrorKind;
use clap::{ArgMatches, Args, Command, FromArgMatches, Subcommand, ValueEnum};

use super::offline::Offline;
use super::step;
use super::suite::{Suite, SuiteOptions};
use crate::harness::Step;
use crate::pattern::Registry;
use crate::{Error, Result, options, refused};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum ThreadLevel {
    Single,
    Multiple,
}

/// The options of a whole launch.
#[derive(Args, Clone)]
#[command(next_help_heading = "Run", about = None, long_about = None)]
pub(super) struct RunOptions {
    /// Write the record; - is standard output, which then holds nothing else
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Write a row for each point; - is standard output
    #[arg(long, value_name = "FILE")]
    pub csv: Option<PathBuf>,
    /// Write a report with charts
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Write the limits' verdicts for a CI system
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Also print each rank's summary
    #[arg(long)]
    pub per_rank: bool,
    /// MPI's thread level [default: the lowest that the run needs]
    #[arg(long)]
    pub thread_level: Option<ThreadLevel>,
    /// The seed of the Mersenne Twister and of the message contents
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub seed: u64,
    /// How long without progress counts as a hang
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = options::duration)]
    pub timeout: Duration,
    /// List the points and the longest that they can take, and measure nothing
    #[arg(long)]
    pub dry_run: bool,
}

/// A command that starts MPI.
pub(super) enum Request {
    Pattern(Box<Step>, RunOptions),
    Suite(Box<Suite>, RunOptions),
    Doctor,
}

pub(super) enum Parsed {
    Offline(Offline),
    Launched(Request),
}

pub(super) fn command(registry: &Registry) -> Command {
    // Adding a group of options replaces the description, so that comes last.
    let patterns = registry
        .0
        .iter()
        .map(|entry| RunOptions::augment_args(step::command(entry)).about(entry.about.summary));
    let suite = RunOptions::augment_args(SuiteOptions::command(Command::new("suite")))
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

/// Choices in any letter case, and negative numbers as values, so that their error says what is wrong.
pub(super) fn lenient(command: Command) -> Command {
    command.mut_args(|arg| match arg.get_action().takes_values() {
        true => arg.ignore_case(true).allow_negative_numbers(true),
        false => arg,
    })
}

/// The name of a pattern or an option, however it was typed.
pub(super) fn canonical(name: &str) -> String {
    name.trim().to_lowercase().replace(['_', ' '], "-")
}

/// The command line without stray white space, with names in their canonical form.
pub(super) fn tidy(words: impl Iterator<Item = OsString>) -> Result<Vec<String>> {
    let tidy = |(index, word): (usize, OsString)| {
        let word = word
            .into_string()
            .map_err(|word| refused!("{} is not UTF-8; rename it", word.display()))?;
        let word = word.trim();
        Ok(match word.split_once('=').unwrap_or((word, "")) {
            (name, _) if name.starts_with("--") => canonical(name) + &word[name.len()..],
            _ if index == 1 && !word.starts_with('-') => canonical(word),
            _ => word.to_owned(),
        })
    };
    // A script saved on Windows ends its lines in a word that is only a carriage return.
    words.filter(|word| word != "\r").enumerate().map(tidy).collect()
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
            Box::new(step::build(entry, arguments, words[1..].to_vec(), None)?),
            read(arguments)?,
        ),
        ("suite", _) => Request::Suite(Box::new(Suite::new(arguments)?), read(arguments)?),
        ("doctor", _) => Request::Doctor,
        _ => {
            return Offline::from_arg_matches(&matches)
                .map(Parsed::Offline)
                .map_err(|error| usage(&error));
        }
    };
    Ok(match request {
        Request::Pattern(_, RunOptions { dry_run: true, .. })
        | Request::Suite(_, RunOptions { dry_run: true, .. }) => {
            Parsed::Offline(Offline::Text(super::dry_run::dry_run(registry, request)?))
        }
        request => Parsed::Launched(request),
    })
}

pub(super) fn read<T: FromArgMatches>(matches: &ArgMatches) -> Result<T> {
    T::from_arg_matches(matches).map_err(|error| usage(&error))
}

pub(super) fn unknown_pattern(name: &str, known: impl IntoIterator<Item = String>) -> Error {
    let likeness = |known: &String| strsim::jaro_winkler(name, known);
    let nearest =
        known.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or_default();
    refused!(
        "there is no pattern '{name}'; the nearest is '{nearest}', and `rankbench list` shows all"
    )
}

/// Clap's message on one line, without its usage block.
pub(super) fn usage(error: &clap::Error) -> Error {
    let text = error.to_string();
    let paragraphs = text.trim_start_matches("error: ").split("\n\n");
    let paragraphs =
        paragraphs.take_while(|text| !text.starts_with("Usage:") && !text.starts_with("For more"));
    let sentences: Vec<_> =
        paragraphs.map(|text| text.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    let has_fix = sentences.len() > 1
        || matches!(error.kind(), ErrorKind::ValueValidation | ErrorKind::InvalidValue);
    refused!("{}{}", sentences.join("; "), if has_fix { "" } else { "; see --help" })
}
