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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn arguments(text: &str) -> Result<Vec<String>> {
        let steps = Plan { name: "plan.toml", text }.steps(&crate::patterns::built_in(), None)?;
        Ok(steps.into_iter().map(|step| step.arguments.join(" ")).collect())
    }

    #[test]
    fn the_sample_of_format_1_opens_whole() {
        let steps = arguments(include_str!("../../tests/samples/plan-1.toml")).unwrap();
        let expected = [
            "ping-pong --sizes=8 --limit=latency < 2 us",
            "bandwidth --sizes=8,1M --bidirectional --window=16 --max-time=50ms --limit=bandwidth > 90 Gbit/s",
        ];
        assert_eq!(steps, expected);
    }

    #[test]
    fn a_plan_from_windows_reads_like_a_clean_one() {
        let clean = "[[step]]\npattern = \"fan-in\"\nsizes = \"8\"\nreceiver-mode = \"threads\"\n";
        let typed = "\u{feff}Format = \"1\"\r\n[[Step]]\r\nPattern = \" Fan_In \"\r\n\r\nSIZES = 8\r\nreceiver_mode = \"threads\"\r\n";
        assert_eq!(arguments(typed).unwrap(), arguments(clean).unwrap());
    }

    #[test]
    fn a_mistake_is_reported_with_its_line() {
        let mistakes = [
            ("sizes = \"4M..1\"", "line 3: invalid value '4M..1'"),
            ("sises = 8", "line 3: unexpected argument '--sises'"),
            ("sizes = 1M", "line 3"),
            ("seed = 2", "line 3: 'seed' holds for the whole launch"),
            ("limits = { latency = \"< 2 parsecs\" }", "line 3"),
            ("limits = { bandwidth = \"> 1 MB/s\" }", "line 1: the limit"),
            (
                "[[step]]\npattern = \"bandwith\"",
                "line 4: there is no pattern 'bandwith'; the nearest is 'bandwidth'",
            ),
            ("[[step]]\nsizes = 8", "line 3: this step names no pattern"),
        ];
        for (line, expected) in mistakes {
            let error =
                arguments(&format!("[[step]]\npattern = \"ping-pong\"\n{line}\n")).unwrap_err();
            assert!(error.to_string().contains(expected), "{line}: {error}");
        }
        assert!(arguments("format = 2").unwrap_err().to_string().contains("upgrade"));
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(200))]

        #[test]
        fn any_step_is_made_or_refused_with_a_line(
            pattern in "ping-pong|probe|cas|all-pairs|scatter-gather",
            keys in prop::collection::vec((
                "sizes|threads|window|match|limits|serial|region|contention|reps|theta|help",
                "[0-9]{1,3}|-1|true|1e400|nan|\\[1, \"a\"\\]|\\{ a = 1 \\}|\"[-0-9a-zK.,<]{0,6}\"",
            ), 0..4),
        ) {
            let lines: Vec<_> = keys.iter().map(|(key, value)| format!("{key} = {value}\n")).collect();
            match arguments(&format!("[[step]]\npattern = \"{pattern}\"\n{}", lines.concat())) {
                Ok(steps) => prop_assert!(steps[0].starts_with(&pattern)),
                Err(error) => prop_assert!(error.to_string().starts_with("plan.toml, line "), "{}", error),
            }
        }
    }
}
