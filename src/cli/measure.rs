//! A launch that measures: its outputs, its record, and its steps in turn.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;

use super::command::RunOptions;
use super::suite::Suite;
use super::{outputs, verdict};
use crate::harness::{Bench, Journal, Output, Phase, Site, Step, Watchdog};
use crate::record::{Rank, Record, Run};
use crate::report::table;
use crate::transport::mpi::Control;
use crate::{Result, refused};

pub(super) fn measure(
    control: &mut Control,
    watchdog: &Watchdog,
    words: &[String],
    steps: Vec<Step>,
    options: &RunOptions,
    suite: Option<&Suite>,
) -> Result<u8> {
    control.agree(check_thread_level(control, &steps, options))?;
    let (mut site, ranks) = Site::explore(control, watchdog, options.seed);
    let control = site.control;
    let mut tables: Option<Output> = None;
    if control.rank == 0 {
        let opened = outputs::open(options, suite).and_then(|outputs| {
            let record = blank_record(control, words, &steps, options, suite, ranks);
            let record = suite.iter().try_fold(record, |record, suite| suite.resumed(record))?;
            tables = outputs.iter().all(|(_, output)| !output.is_stdout()).then(Output::stdout);
            Ok(Arc::new(Journal::new(record, outputs)))
        });
        site.journal = Some(control.agree(opened)?);
    } else {
        control.agree(Ok(()))?;
    }
    watchdog.protect(site.journal.clone());
    let style = table::Style { per_rank: options.per_rank, markdown: false };
    let print = |step| {
        let printed = site.journal.as_ref().zip(tables.as_ref()).map(|(journal, to)| {
            to.print(&journal.read(|record| table::step(record, step, style)))
        });
        control.agree(printed.unwrap_or(Ok(())))
    };
    run_steps(&site, &steps, print)?;

    watchdog.enter(Phase::Writing, Duration::ZERO);
    control.broadcast(0, || {
        let journal = site.journal.as_ref().expect("rank 0 has it");
        journal.close()?;
        let (is_bad, verdicts) =
            journal.read(|record| (record.has_findings(), table::verdicts(record, style)));
        match &tables {
            Some(tables) => tables.print(&verdicts)?,
            None if is_bad => crate::report::say(verdicts.trim()),
            None => {}
        }
        verdict(is_bad)
    })
}

/// Checks every step that is still to do, then runs each and calls `finished` with its index.
fn run_steps(site: &Site, steps: &[Step], finished: impl Fn(usize) -> Result<()>) -> Result<()> {
    let is_complete =
        |record: &Record| record.run.steps.iter().map(|step| step.complete).collect_vec();
    let done = site
        .control
        .broadcast(0, || site.journal.as_ref().map(|journal| journal.read(is_complete)))
        .unwrap_or_default();
    let prepare = |(index, step): (usize, _)| {
        site.watchdog.enter(Phase::Working("the start".into()), Duration::ZERO);
        (!done[index]).then(|| Bench::prepare(site, step, index)).transpose()
    };
    let benches: Vec<_> = steps.iter().enumerate().map(prepare).try_collect()?;
    benches.into_iter().enumerate().try_for_each(|(index, bench)| {
        bench.map_or(Ok(()), Bench::run)?;
        site.watchdog.enter(Phase::Writing, Duration::ZERO);
        finished(index)
    })
}

fn check_thread_level(control: &Control, steps: &[Step], options: &RunOptions) -> Result<()> {
    if control.uses_threads {
        return Ok(());
    }
    if control.asked_for_threads {
        return Err(refused!(
            "{} does not give the thread level MPI_THREAD_MULTIPLE; use processes instead of threads, or another MPI",
            Control::library()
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

fn blank_record(
    control: &Control,
    words: &[String],
    steps: &[Step],
    options: &RunOptions,
    suite: Option<&Suite>,
    ranks: Vec<Rank>,
) -> Record {
    let blank = outputs::blank_record(words);
    let run = Run {
        mpi: Control::library(),
        thread_level: if control.uses_threads { "multiple" } else { "single" }.into(),
        seed: options.seed,
        suite: suite.map(|suite| suite.name.clone()),
        steps: steps.iter().map(Step::entry).collect(),
        ..blank.run
    };
    Record { run, ranks, ..blank }
}
