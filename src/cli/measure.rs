//! A launch that measures: its outputs, its record, and its steps in turn.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use itertools::Itertools;

use super::command::RunOptions;
use super::suite::Suite;
use super::verdict;
use crate::harness::{Bench, Format, Journal, Output, Site, Step, Watchdog};
use crate::record::{FORMAT, Rank, Record, Run};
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
        let opened = outputs(options, suite).and_then(|outputs| {
            let record = blank_record(control, words, &steps, options, suite, ranks);
            let record = suite.iter().try_fold(record, |record, suite| suite.resumed(record))?;
            tables = outputs.iter().all(|(_, output)| !output.is_stdout()).then(Output::stdout);
            Ok(Arc::new(Journal::new(record, outputs)))
        });
        site.journal = Some(control.agree(opened)?);
    } else {
        control.agree(Ok(()))?;
    }
    site.journal.iter().for_each(|journal| watchdog.protect(journal.clone()));
    let style = table::Style { per_rank: options.per_rank, markdown: false };
    let print = |step| {
        let printed = site.journal.as_ref().zip(tables.as_ref()).map(|(journal, to)| {
            to.print(&journal.read(|record| table::step(record, step, style)))
        });
        control.agree(printed.unwrap_or(Ok(())))
    };
    let ran = run_steps(&site, &steps, print);

    watchdog.enter(None, Duration::ZERO);
    control.broadcast(0, || {
        let journal = site.journal.as_ref().expect("rank 0 has it");
        ran.clone().and(journal.close(ran.as_ref().err()))?;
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
        (!done[index]).then(|| Bench::prepare(site, step, index)).transpose()
    };
    let benches: Vec<_> = steps.iter().enumerate().map(prepare).try_collect()?;
    benches.into_iter().enumerate().try_for_each(|(index, bench)| {
        bench.map_or(Ok(()), Bench::run)?;
        // Printing waits for whoever reads it, as long as that takes to start with.
        site.watchdog.enter(None, Duration::ZERO);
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

fn outputs(options: &RunOptions, suite: Option<&Suite>) -> Result<Vec<(Format, Output)>> {
    let json = options.json.as_ref().or(suite.and_then(|suite| suite.resume.as_ref()));
    let paths = [
        (Format::Json, json),
        (Format::Csv, options.csv.as_ref()),
        (Format::Html, options.html.as_ref()),
        (Format::Junit, options.junit.as_ref()),
    ];
    let open = |(format, path): (Format, Option<&std::path::PathBuf>)| {
        Some(Output::open(path?).map(|output| (format, output)))
    };
    let outputs: Vec<(Format, Output)> = paths.into_iter().filter_map(open).try_collect()?;
    let places = outputs.iter().filter(|(_, output)| output.is_stdout() || output.file().is_some());
    let plan = suite
        .filter(|suite| !suite.is_built_in())
        .and_then(|suite| std::fs::canonicalize(&suite.name).ok());
    if !places.map(|(_, output)| output.file()).chain(plan.as_deref().map(Some)).all_unique() {
        return Err(refused!(
            "two outputs, or an output and the plan, are the same file; give each its own"
        ));
    }
    Ok(outputs)
}

fn blank_record(
    control: &Control,
    words: &[String],
    steps: &[Step],
    options: &RunOptions,
    suite: Option<&Suite>,
    ranks: Vec<Rank>,
) -> Record {
    let run = Run {
        command: words.to_vec(),
        started: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        version: env!("CARGO_PKG_VERSION").into(),
        mpi: Control::library(),
        thread_level: if control.uses_threads { "multiple" } else { "single" }.into(),
        seed: options.seed,
        suite: suite.map(|suite| suite.name.clone()),
        steps: steps.iter().map(Step::entry).collect(),
    };
    Record { format: FORMAT, run, ranks, ..Record::default() }
}
