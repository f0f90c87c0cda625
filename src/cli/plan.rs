//! Plan files: each step's keys become a command line for the pattern's own parser.

use std::collections::BTreeMap;

use clap::error::ErrorKind;
use clap::{Arg, ArgMatches, Args, Command};
use serde::Deserialize;
use toml::{Spanned, Value};

use super::run_options::RunOptions;
use super::step::{self, unknown_pattern};
use crate::engine::Step;
use crate::pattern::Registry;
use crate::report::limits::Limit;
use crate::report::words::{canonical, lenient, usage};
use crate::{Error, Result, refused};

/// The version of the layout that this build reads.
const FORMAT: u32 = 1;

/// Every rank holds them all, and rank 0 their results.
const MAX_POINTS_IN_PLAN: usize = 100_000;

type Table = BTreeMap<Spanned<String>, Value>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(alias = "Format", alias = "FORMAT")]
    format: Option<Value>,
    #[serde(default, alias = "Step", alias = "STEP")]
    step: Vec<Spanned<Table>>,
}

/// A plan's text, with the name to give in messages.
pub(super) struct Plan<'a> {
    pub name: &'a str,
    pub text: &'a str,
}

impl Plan<'_> {
    /// `suite` holds the suite's own transport options.
    pub fn steps(&self, registry: &Registry, suite: Option<&ArgMatches>) -> Result<Vec<Step>> {
        let file: File = toml::from_str(self.text).map_err(|error| {
            let at = error.span().map_or(0, |span| span.start);
            refused!(
                "{}; a plan is TOML with [[step]] tables, and text needs quotes",
                error.message().trim().replace('\n', "; ")
            )
            .at(self.line(at))
        })?;
        let format = file.format.as_ref().map_or(FORMAT.to_string(), text_of);
        if !format.parse::<u32>().is_ok_and(|format| format <= FORMAT) {
            return Err(refused!(
                "{} has format {format}, and this build reads up to {FORMAT}; upgrade rankbench",
                self.name
            ));
        }
        if file.step.is_empty() {
            return Err(refused!(
                "{} has no steps; start each with [[step]], then pattern = \"ping-pong\"",
                self.name
            ));
        }
        let mut points = 0;
        let counted = |table| {
            let step = self.step(registry, table, suite)?;
            points += step.points.len();
            if points > MAX_POINTS_IN_PLAN {
                return Err(step.locate(refused!(
                    "the plan has over {MAX_POINTS_IN_PLAN} points by here; shorten the lists, or split it"
                )));
            }
            Ok(step)
        };
        file.step.iter().map(counted).collect()
    }

    fn line(&self, offset: usize) -> String {
        format!(
            "{}, line {}",
            self.name,
            self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
        )
    }

    fn step(
        &self,
        registry: &Registry,
        table: &Spanned<Table>,
        suite: Option<&ArgMatches>,
    ) -> Result<Step> {
        let origin = self.line(table.span().start);
        let mut keys: Vec<_> = table
            .get_ref()
            .iter()
            .map(|(key, value)| (key.span().start, canonical(key.get_ref()), value))
            .collect();
        keys.sort_by_key(|&(offset, ..)| offset);
        let pattern =
            keys.iter().position(|(_, key, _)| key == "pattern").map(|index| keys.remove(index));
        let (offset, _, name) = pattern.ok_or_else(|| {
            refused!("this step names no pattern; add pattern = \"ping-pong\"").at(&origin)
        })?;
        let name = canonical(&text_of(name));
        let known = registry.patterns().map(|about| about.name.to_owned());
        let entry = registry
            .find(&name)
            .ok_or_else(|| unknown_pattern(&name, known).at(self.line(offset)))?;
        let command = lenient(step::command(registry, entry)).disable_help_flag(true);
        let mut arguments = vec![name];
        for (offset, key, value) in keys {
            let words =
                words(&command, &key, value).map_err(|error| error.at(self.line(offset)))?;
            arguments.extend(words);
            // Parsing as the keys come finds the line of the one that is wrong.
            match command.clone().try_get_matches_from(&arguments) {
                Err(error) if error.kind() != ErrorKind::MissingRequiredArgument => {
                    return Err(usage(&error).at(self.line(offset)));
                }
                _ => {}
            }
        }
        let topology = suite.and_then(|suite| suite.get_one::<String>("topology"));
        let takes_one = command.get_arguments().any(|arg| arg.get_id() == "topology");
        if takes_one && !arguments.iter().any(|word| word.starts_with("--topology=")) {
            arguments.extend(topology.map(|file| format!("--topology={file}")));
        }
        let matches = command.try_get_matches_from(&arguments).map_err(|error| usage(&error));
        let step =
            matches.and_then(|matches| step::build(registry, entry, &matches, arguments, suite));
        Ok(Step { origin: Some(origin.clone()), ..step.map_err(|error: Error| error.at(&origin))? })
    }
}

/// A value as it would be typed: numbers as they are, and arrays as lists.
fn text_of(value: &Value) -> String {
    match value {
        Value::String(text) => text.trim().to_owned(),
        Value::Array(items) => items.iter().map(text_of).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}

/// One key as words of a command line.
fn words(command: &Command, key: &str, value: &Value) -> Result<Vec<String>> {
    let is_named = |arg: &Arg| arg.get_long() == Some(key);
    let may_stand_alone = |arg: &Arg| arg.get_num_args().is_some_and(|it| it.min_values() == 0);
    let is_switch = command.get_arguments().any(|arg| {
        is_named(arg)
            && (!arg.get_action().takes_values() || value.is_bool() && may_stand_alone(arg))
    });
    match (key, value) {
        ("limits" | "limit", Value::Table(limits)) => {
            let limit = |(metric, condition): (&String, _)| {
                Ok(format!("--limit={}", Limit::new(metric, &text_of(condition))?))
            };
            limits.iter().map(limit).collect()
        }
        ("limits" | "limit", Value::Array(limits)) => {
            Ok(limits.iter().map(|it| format!("--limit={}", text_of(it))).collect())
        }
        ("limits", _) => Ok(vec![format!("--limit={}", text_of(value))]),
        _ if RunOptions::augment_args(Command::new("")).get_arguments().any(is_named) => {
            Err(refused!("'{key}' holds for the whole launch; give --{key} on the command line"))
        }
        _ if is_switch => match &text_of(value).to_lowercase()[..] {
            "true" | "yes" | "1" => Ok(vec![format!("--{key}")]),
            "false" | "no" | "0" => Ok(vec![]),
            other => Err(refused!("'{key}' is true or false, not '{other}'")),
        },
        _ => Ok(vec![format!("--{key}={}", text_of(value))]),
    }
}
