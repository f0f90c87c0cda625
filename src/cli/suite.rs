//! Suites: where a plan comes from, and how an interrupted one goes on.

use std::path::{Path, PathBuf};

use clap::{ArgMatches, Args, Command};
use itertools::Itertools;

use super::conditions::Conditions;
use super::plan::Plan;
use super::transports;
use crate::engine::Step;
use crate::pattern::Registry;
use crate::record::Record;
use crate::report::words::{canonical, read};
use crate::transport::Kind;
use crate::{Result, refused, report};

/// Each plan's first line is a comment that sums it up.
pub(super) const BUILT_IN: [(&str, &str); 7] = [
    ("quick", include_str!("../../plans/quick.toml")),
    ("acceptance", include_str!("../../plans/acceptance.toml")),
    ("soak", include_str!("../../plans/soak.toml")),
    ("congestion", include_str!("../../plans/congestion.toml")),
    ("threads", include_str!("../../plans/threads.toml")),
    ("rdma", include_str!("../../plans/rdma.toml")),
    ("zero-copy", include_str!("../../plans/zero-copy.toml")),
];

#[derive(Args)]
#[command(about = None, long_about = None)]
pub(super) struct SuiteOptions {
    /// quick, acceptance, soak, congestion, threads, rdma, zero-copy, or a plan file, which only rank 0 reads
    #[arg(value_name = "NAME|PLAN.toml")]
    plan: String,
    /// Keep the finished steps of this record and run the rest; it is rewritten unless --json is given
    #[arg(long, value_name = "R.json")]
    resume: Option<PathBuf>,
    /// For the steps that take a topology, and name none
    #[arg(long, value_name = "FILE")]
    topology: Option<String>,
}

impl SuiteOptions {
    pub fn command(registry: &Registry, command: Command) -> Command {
        transports::with_options_of(
            Conditions::augment_args(Self::augment_args(command)),
            registry.transports.iter().copied(),
        )
        .mut_arg("transport", |arg| arg.help("For the steps that name none, and can run on it"))
    }
}

pub(super) struct Suite {
    pub name: String,
    pub resume: Option<PathBuf>,
    /// Those that the command line names.
    pub transports: Vec<&'static Kind>,
    built_in: Option<&'static str>,
    matches: ArgMatches,
}

impl Suite {
    pub fn new(registry: &Registry, matches: &ArgMatches) -> Result<Self> {
        let SuiteOptions { plan, resume, .. } = read(matches)?;
        let built_in = BUILT_IN.into_iter().find(|(name, _)| *name == canonical(&plan));
        let name = built_in.map_or(plan, |(name, _)| name.into());
        Ok(Self {
            name,
            resume,
            built_in: built_in.map(|(_, text)| text),
            matches: matches.clone(),
            transports: transports::named(registry, matches)?,
        })
    }

    pub fn is_built_in(&self) -> bool {
        self.built_in.is_some()
    }

    pub fn text(&self) -> Result<String> {
        self.built_in
            .map_or_else(|| std::fs::read_to_string(&self.name), |text| Ok(text.into()))
            .map_err(|why| {
                let names = BUILT_IN.map(|(name, _)| name).join(", ");
                refused!(
                    "cannot read the plan {}: {why}; name a UTF-8 plan file, or one of {names}",
                    self.name
                )
            })
    }

    pub fn steps(&self, registry: &Registry, text: &str) -> Result<Vec<Step>> {
        let steps = Plan { name: &self.name, text }.steps(registry, Some(&self.matches))?;
        Ok(steps.into_iter().map(|step| Step { is_optional: self.is_built_in(), ..step }).collect())
    }

    /// The steps, if this rank can read them without taking them from a pipe.
    pub fn steps_here(&self, registry: &Registry) -> Option<Vec<Step>> {
        let is_readable = self.is_built_in() || Path::new(&self.name).is_file();
        self.steps(registry, &is_readable.then(|| self.text())?.ok()?).ok()
    }

    /// The record to start from: `fresh`, with the finished steps of the one to resume.
    pub fn resumed(&self, mut fresh: Record) -> Result<Record> {
        let Some(path) = &self.resume else { return Ok(fresh) };
        let mut old = report::load::record(path)?;
        let steps = |record: &Record| {
            record.run.steps.iter().map(|step| step.arguments.clone()).collect_vec()
        };
        let hosts =
            |record: &Record| record.ranks.iter().map(|rank| rank.host.clone()).collect_vec();
        let differences = [
            ("steps", steps(&old) != steps(&fresh)),
            ("ranks or hosts", hosts(&old) != hosts(&fresh)),
            ("MPI library", old.run.mpi != fresh.run.mpi),
            ("thread level", old.run.thread_level != fresh.run.thread_level),
            ("seed", old.run.seed != fresh.run.seed),
        ];
        if let Some((what, _)) = differences.into_iter().find(|&(_, differs)| differs) {
            return Err(refused!(
                "{} differs from this run in its {what}; start it as it was started, or leave out --resume",
                path.display()
            ));
        }
        // Steps run in order, so the unfinished one's results are the last.
        let is_done = |step: usize| old.run.steps.get(step).is_some_and(|step| step.complete);
        old.results
            .truncate(old.results.iter().take_while(|outcome| is_done(outcome.step)).count());
        old.checks.retain(|check| check.result < old.results.len());
        (fresh.run.steps, fresh.run.started) = (old.run.steps, old.run.started);
        old.suspects.retain(|suspect| suspect.result.is_none_or(|it| it < old.results.len()));
        // Ranks that were out of reach have had another chance.
        old.suspects.retain(|suspect| suspect.result.is_some() || !suspect.is_dead());
        Ok(Record { results: old.results, checks: old.checks, suspects: old.suspects, ..fresh })
    }
}
