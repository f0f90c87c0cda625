//! Which transports a step runs on, and the values of their options.

use clap::{Arg, ArgAction, ArgMatches, Command};
use itertools::Itertools;
use serde_json::Value;

use crate::options::MAX_POINTS;
use crate::pattern::{About, Registry, Variant};
use crate::record::Params;
use crate::transport::{Applies, Capability, Kind, TransportOption};
use crate::{Result, refused};

pub(super) fn carriers(
    registry: &Registry,
    about: &About,
) -> impl Iterator<Item = &'static Kind> + Clone {
    registry.transports.iter().copied().filter(|kind| kind.can(about.needs))
}

fn long(option: &TransportOption) -> String {
    option.name.replace('_', "-")
}

/// `--transport`, and those options of `kinds` that may apply to the command's points.
pub(super) fn with_options_of(
    command: Command,
    kinds: impl Iterator<Item = &'static Kind> + Clone,
) -> Command {
    let names = kinds.clone().map(|kind| kind.name).collect_vec();
    let help =
        format!("One or several [default: {}]", names.first().unwrap_or(&"none in this build"));
    let transport = Arg::new("transport").long("transport").value_name(names.join(",")).help(help);
    let has = |group: &str| command.get_groups().any(|it| it.get_id() == group);
    let is_offered = |(_, option): &(_, &TransportOption)| match option.applies {
        Applies::Always | Applies::ToLoad => true,
        Applies::ToWindows | Applies::ToOperations => has("Windowing"),
        Applies::ToThreads(_) => has("Threading"),
    };
    let arg = |(kind, option): (&str, &TransportOption)| {
        let arg = Arg::new(option.name).long(long(option)).help(option.help);
        let arg = arg.help_heading(format!("Transport {kind}"));
        match option.value_name {
            "" => arg.action(ArgAction::SetTrue),
            name => arg.value_name(name).value_parser(option.parse),
        }
    };
    let options = kinds.flat_map(|kind| kind.options.iter().map(|option| (kind.name, option)));
    let options = options.filter(is_offered).collect_vec();
    // One that several transports have stands with the last of them.
    let args = options.into_iter().rev().unique_by(|it| it.1.name).map(arg).collect_vec();
    command.arg(transport.help_heading("Measuring")).args(args.into_iter().rev())
}

/// Those in `--transport`.
pub(super) fn named(registry: &Registry, matches: &ArgMatches) -> Result<Vec<&'static Kind>> {
    let kind = |name: &str| {
        let mut kinds = registry.transports.iter().copied();
        kinds.find(|kind| kind.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
            let known = registry.transports.iter().map(|kind| kind.name).join(", ");
            let hint = if cfg!(feature = "verbs") {
                ""
            } else {
                " (verbs needs the Cargo feature of that name)"
            };
            refused!("this build has no transport '{name}'; give --transport any of {known}{hint}")
        })
    };
    let list = matches.get_one::<String>("transport").into_iter().flat_map(|list| list.split(','));
    list.map(str::trim).filter(|name| !name.is_empty()).map(kind).collect()
}

/// A step's own options, and those of its suite, which stand in for any that it lacks.
#[derive(Clone, Copy)]
pub(super) struct Given<'a> {
    pub about: &'a About,
    pub own: &'a ArgMatches,
    pub suite: Option<&'a ArgMatches>,
}

fn values(matches: &ArgMatches, option: &TransportOption) -> Option<Vec<Value>> {
    match option.value_name {
        "" => matches.try_get_one::<bool>(option.name).ok()??.then(|| vec![true.into()]),
        _ => matches.try_get_one(option.name).ok()?.cloned(),
    }
}

impl<'a> Given<'a> {
    pub fn kinds(self, registry: &Registry) -> Result<Vec<&'static Kind>> {
        let (mut kinds, About { name, needs, .. }) = (named(registry, self.own)?, *self.about);
        let able = carriers(registry, self.about).map(|kind| kind.name).join(" or ");
        if let Some(kind) = kinds.iter().find(|kind| !kind.can(needs)) {
            return Err(refused!(
                "{name} cannot run on {}, which lacks {needs}; use --transport {able}",
                kind.name
            ));
        }
        if let (true, Some(suite)) = (kinds.is_empty(), self.suite) {
            kinds = named(registry, suite)?;
            kinds.retain(|kind| kind.can(needs));
        }
        if kinds.is_empty() {
            let first = carriers(registry, self.about).next();
            kinds
                .push(first.ok_or_else(|| {
                    refused!("{name} needs verbs; build with that Cargo feature")
                })?);
        }
        Ok(kinds.into_iter().unique_by(|kind| kind.name).collect())
    }

    fn values(self, option: &TransportOption) -> Option<Vec<Value>> {
        values(self.own, option).or_else(|| values(self.suite?, option))
    }

    /// What the transport is started with.
    pub fn first_values(self, kind: &Kind) -> Params {
        let first =
            |it: &TransportOption| Some((it.name.into(), self.values(it)?.first()?.clone()));
        kind.options.iter().filter_map(first).collect()
    }

    fn applies(self, option: &TransportOption, variant: &Variant) -> bool {
        let is_one_sided =
            matches!(self.about.needs, Capability::RemoteMemory | Capability::Atomics);
        match option.applies {
            Applies::Always => true,
            Applies::ToLoad => variant.load.is_some(),
            Applies::ToWindows => variant.has_windowing,
            Applies::ToOperations => variant.has_windowing && is_one_sided,
            Applies::ToThreads(_) => variant.has_threading,
        }
    }

    /// The variant with each combination of the transport's options, and those as settings.
    pub fn multiply(self, kind: &Kind, variant: &Variant) -> Vec<(Variant, Params)> {
        let mut all = vec![(variant.clone(), Params::new())];
        for option in kind.options.iter().filter(|option| self.applies(option, variant)) {
            let values = match (self.values(option), option.applies) {
                (Some(values), _) => values.into_iter().map(Some).collect(),
                (None, Applies::ToThreads(default)) if variant.threaded => {
                    vec![Some(default.into())]
                }
                (None, _) => vec![None],
            };
            let is_param = option.is_param || values.len() > 1;
            let with = |((variant, mut settings), value): ((Variant, Params), Option<Value>)| {
                settings.extend(value.clone().map(|value| (option.name.into(), value)));
                let variant = variant.param(option.name, value.filter(|_| is_param));
                (
                    if option.value_name == "SIZES" {
                        variant.bytes(option.name, None)
                    } else {
                        variant
                    },
                    settings,
                )
            };
            all =
                all.into_iter().cartesian_product(values).take(MAX_POINTS + 1).map(with).collect();
        }
        all
    }

    /// Refuses an option of the step's own that none of the `used` settings has.
    pub fn refuse_unused<'b>(
        self,
        registry: &Registry,
        kinds: &[&Kind],
        used: impl Iterator<Item = &'b Params> + Clone,
    ) -> Result<()> {
        let options = registry
            .transports
            .iter()
            .flat_map(|kind| kind.options.iter().map(|it| (kind.name, it)));
        let is_unused = |(_, option): &(_, &TransportOption)| {
            values(self.own, option).is_some()
                && !used.clone().any(|it| it.contains_key(option.name))
        };
        let Some((owner, option)) = options.into_iter().find(is_unused) else { return Ok(()) };
        let (long, on) = (long(option), kinds.iter().map(|kind| kind.name).join(" or "));
        let is_known = kinds.iter().flat_map(|kind| kind.options).any(|it| it.name == option.name);
        Err(match is_known {
            true if option.applies == Applies::ToLoad => refused!("--{long} goes with --load"),
            true => refused!(
                "--{long} has no meaning here on {on}; leave it out, or change --measure or --transport"
            ),
            false => refused!(
                "--{long} is an option of {owner}; add --transport {owner}, or leave it out"
            ),
        })
    }
}
