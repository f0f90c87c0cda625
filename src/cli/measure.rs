//! A launch that measures: its outputs, its record, and its steps in turn.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;

use super::command::Request;
use super::run_options::RunOptions;
use super::suite::Suite;
use super::{absent, outputs};
use crate::engine::{Group, Job, Journal, Phase, Runner, Step, Watchdog};
use crate::host::machine;
use crate::pattern::Registry;
use crate::record::{Rank, Record, Run};
use crate::report::cli::verdict;
use crate::report::output::Output;
use crate::report::table;
use crate::transport::Control;
use crate::transport::mpi::Absentee;
use crate::{Result, refused};

pub(super) struct Launch<'a> {
    pub control: &'a Control,
    pub watchdog: &'a Watchdog,
    pub words: &'a [String],
    /// None if the library's caller has started the job.
    pub mpi: Option<Mpi>,
    /// At rank 0, the ranks that it cannot reach.
    pub absent: &'a [Absentee],
}

pub(super) struct Mpi {
    pub library: String,
    pub asked_for_threads: bool,
    pub has_threads: bool,
}

impl Launch<'_> {
    /// Gives the exit status, and rank 0 its journal.
    pub fn measure(
        &self,
        registry: &Registry,
        request: Request,
    ) -> Result<(u8, Option<Arc<Journal>>)> {
        match request {
            Request::Pattern(step, options) => self.run(&[*step], &options, None),
            Request::Suite(suite, options) => {
                let steps = suite.steps(registry, &self.control.broadcast(0, || suite.text())?)?;
                self.run(&steps, &options, Some(&suite))
            }
            Request::Doctor => Err(refused!("doctor measures nothing; name a pattern or a suite")),
        }
    }

    fn run(
        &self,
        steps: &[Step],
        options: &RunOptions,
        suite: Option<&Suite>,
    ) -> Result<(u8, Option<Arc<Journal>>)> {
        let Self { control, watchdog, ref mpi, .. } = *self;
        control.agree(mpi.iter().try_for_each(|mpi| check_thread_level(mpi, steps, options)))?;
        options.admit(steps)?;
        let machine = if mpi.is_some() { machine::identity() } else { control.host.clone() };
        let survives = steps.first().is_some_and(Step::survives_dead_links);
        if !survives {
            control.trust_all_pairs();
        }
        let (all, mut tables) = (Group::explore(control, machine), None);
        let open = || {
            let outputs = outputs::open(options, suite, steps)?;
            let ranks = all.ranks.iter().cloned().chain(absent::ranks(self.absent));
            let record = self.blank_record(
                steps,
                options,
                suite,
                ranks.sorted_by_key(|it| it.rank).collect(),
            );
            let mut record =
                suite.iter().try_fold(record, |record, suite| suite.resumed(record))?;
            record.blame(None, &absent::suspects(self.absent, &all.ranks));
            let is_free = outputs.iter().all(|(_, output)| !output.is_stdout());
            tables = (is_free && mpi.is_some()).then(Output::stdout);
            Ok(Arc::new(Journal::new(record, outputs)))
        };
        let journal = control.agree((control.rank == 0).then(open).transpose())?;
        watchdog.protect(journal.clone());
        let has_partner = all.world.hosts.iter().any(|&host| host > 0);
        control.agree(match self.absent {
            [_, ..] if !(survives && has_partner) => {
                Err(absent::error(&absent::suspects(self.absent, &all.ranks)))
            }
            _ => Ok(()),
        })?;
        let job = Job {
            all,
            watchdog,
            seed: options.seed,
            has_mpi_threads: self.has_threads(),
            wants_histograms: options.histogram,
            journal,
        };
        let style = table::Style {
            per_rank: options.per_rank,
            histograms: options.histogram,
            markdown: false,
        };
        let print = |step| {
            let printed = job.journal.as_ref().zip(tables.as_ref()).map(|(journal, to)| {
                to.print(&journal.read(|record| table::step(record, step, style)))
            });
            control.agree(printed.unwrap_or(Ok(())))
        };
        run_steps(&job, steps, print)?;

        watchdog.enter(Phase::Writing, Duration::ZERO);
        let close = || {
            let journal = job.journal.as_ref().expect("rank 0 has it");
            journal.close()?;
            let (is_bad, verdicts) =
                journal.read(|record| (record.has_findings(), table::verdicts(record, style)));
            match &tables {
                Some(tables) => tables.print(&verdicts)?,
                None if is_bad && mpi.is_some() => rankbench_common::say(verdicts.trim()),
                None => {}
            }
            Ok(verdict(is_bad))
        };
        Ok((control.broadcast::<Result<_>>(0, close)?, job.journal))
    }

    fn has_threads(&self) -> bool {
        self.mpi.as_ref().is_some_and(|mpi| mpi.has_threads)
    }

    fn blank_record(
        &self,
        steps: &[Step],
        options: &RunOptions,
        suite: Option<&Suite>,
        ranks: Vec<Rank>,
    ) -> Record {
        let blank = outputs::blank_record(self.words);
        let run = Run {
            mpi: self.mpi.as_ref().map(|mpi| mpi.library.clone()).unwrap_or_default(),
            thread_level: if self.has_threads() { "multiple" } else { "single" }.into(),
            seed: options.seed,
            suite: suite.map(|suite| suite.name.clone()),
            steps: steps.iter().map(Step::entry).collect(),
            ..blank.run
        };
        Record { run, ranks, ..blank }
    }
}

/// Checks every step that is still to do, then runs each and calls `finished` with its index.
fn run_steps(job: &Job, steps: &[Step], finished: impl Fn(usize) -> Result<()>) -> Result<()> {
    let is_complete =
        |record: &Record| record.run.steps.iter().map(|step| step.complete).collect_vec();
    let done = job
        .all
        .control
        .broadcast(0, || job.journal.as_ref().map(|journal| journal.read(is_complete)))
        .unwrap_or_default();
    let prepare = |(index, step): (usize, _)| {
        job.watchdog.enter(Phase::Working("the start".into()), Duration::ZERO);
        (!done[index]).then(|| Runner::prepare(job, step, index)).transpose()
    };
    let runners: Vec<_> = steps.iter().enumerate().map(prepare).try_collect()?;
    runners.into_iter().enumerate().try_for_each(|(index, runner)| {
        runner.map_or(Ok(()), |runner| unless_links_are_dead(job, &steps[index], runner).run())?;
        job.watchdog.enter(Phase::Writing, Duration::ZERO);
        finished(index)
    })
}

/// A step that needs every pair would hang on one that an earlier step has found dead.
fn unless_links_are_dead<'a>(job: &Job, step: &Step, runner: Runner<'a>) -> Runner<'a> {
    let has_dead = |record: &Record| record.suspects.iter().any(|it| it.is_dead());
    let control = job.all.control;
    if step.survives_dead_links() {
        return runner;
    }
    if control.broadcast(0, || job.journal.as_ref().is_some_and(|it| it.read(has_dead))) {
        return runner.skipping("it needs every link, and some are dead");
    }
    control.trust_all_pairs();
    runner
}

fn check_thread_level(mpi: &Mpi, steps: &[Step], options: &RunOptions) -> Result<()> {
    if mpi.has_threads {
        return Ok(());
    }
    if mpi.asked_for_threads {
        return Err(refused!(
            "{} does not give the thread level MPI_THREAD_MULTIPLE; use processes instead of threads, or another MPI",
            mpi.library
        ));
    }
    let Some(threaded) = steps.iter().find(|step| step.needs_mpi_threads()) else { return Ok(()) };
    let error = match options.thread_level {
        Some(_) => refused!(
            "several threads call MPI here; give --thread-level multiple, or leave the option out"
        ),
        None => refused!(
            "several threads call MPI in this step, and MPI's thread level is fixed before a plan \
             file can be shared; give --thread-level multiple, which slows the other steps too"
        ),
    };
    Err(threaded.locate(error))
}
