//! Which transports a step runs on, and with whose options.

use clap::parser::ValueSource;
use clap::{ArgMatches, Command};
use itertools::Itertools;

use crate::pattern::About;
use crate::transport::{Kind, TRANSPORTS};
use crate::{Result, refused};

pub(super) fn carriers(about: &About) -> impl Iterator<Item = &'static Kind> + Clone {
    TRANSPORTS.iter().filter(|kind| kind.can(about.needs))
}

/// `--transport`, and the options of `kinds`.
pub(super) fn with_options_of<'a>(
    command: Command,
    kinds: impl Iterator<Item = &'a Kind> + Clone,
) -> Command {
    let names = kinds.clone().map(|kind| kind.name).collect_vec();
    let help =
        format!("One or several [default: {}]", names.first().unwrap_or(&"none in this build"));
    let transport = clap::Arg::new("transport")
        .long("transport")
        .value_name(names.join(","))
        .help(help)
        .help_heading("Measuring");
    kinds.fold(command.arg(transport), |command, kind| (kind.options)(command))
}

/// The first of a transport's options that was given.
fn given_option(kind: &Kind, matches: &ArgMatches) -> Option<String> {
    let options = (kind.options)(Command::new(""));
    let is_given = |id: &str| {
        matches
            .try_contains_id(id)
            .is_ok_and(|has| has && matches.value_source(id) == Some(ValueSource::CommandLine))
    };
    let given = options.get_arguments().find(|arg| is_given(arg.get_id().as_str()));
    given.and_then(|arg| arg.get_long()).map(str::to_owned)
}

pub(super) fn named(name: &str) -> Result<&'static Kind> {
    TRANSPORTS.iter().find(|kind| kind.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
        let known = TRANSPORTS.iter().map(|kind| kind.name).join(", ");
        let hint = if cfg!(feature = "verbs") {
            ""
        } else {
            " (verbs needs the Cargo feature of that name)"
        };
        refused!("this build has no transport '{name}'; give --transport any of {known}{hint}")
    })
}

/// The names in `--transport`, if it was given.
pub(super) fn names(matches: &ArgMatches) -> Option<impl Iterator<Item = &str>> {
    let list = matches.get_one::<String>("transport")?;
    Some(list.split(',').map(str::trim).filter(|name| !name.is_empty()))
}

/// The step's transports, each with its options. Those of a `suite` stand in for any that it lacks.
pub(super) fn of_step(
    about: &About,
    own: &ArgMatches,
    suite: Option<&ArgMatches>,
) -> Result<Vec<(&'static Kind, ArgMatches)>> {
    let mut kinds: Vec<_> = names(own).into_iter().flatten().map(named).try_collect()?;
    let able = carriers(about).map(|kind| kind.name).join(" or ");
    if let Some(kind) = kinds.iter().find(|kind| !kind.can(about.needs)) {
        return Err(refused!(
            "{} cannot run on {}, which lacks {}; use --transport {able}",
            about.name,
            kind.name,
            about.needs
        ));
    }
    if kinds.is_empty() {
        kinds = suite.and_then(names).into_iter().flatten().map(named).try_collect()?;
        kinds.retain(|kind| kind.can(about.needs));
    }
    if kinds.is_empty() {
        kinds.push(carriers(about).next().ok_or_else(|| {
            refused!("{} needs verbs; build with that Cargo feature", about.name)
        })?);
    }
    for unused in TRANSPORTS.iter().filter(|kind| kinds.iter().all(|used| used.name != kind.name)) {
        if let Some(option) = given_option(unused, own) {
            return Err(refused!(
                "--{option} is an option of {0}; add --transport {0}, or leave it out",
                unused.name
            ));
        }
    }
    let with_options = |kind: &'static Kind| {
        (kind, suite.filter(|_| given_option(kind, own).is_none()).unwrap_or(own).clone())
    };
    Ok(kinds.into_iter().unique_by(|kind| kind.name).map(with_options).collect())
}
