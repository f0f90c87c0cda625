//! The files of a launch, from before its command line is understood.

use std::path::Path;
use std::time::SystemTime;

use itertools::Itertools;

use super::run_options::RunOptions;
use super::suite::Suite;
use crate::engine::{Journal, Step};
use crate::record::{FORMAT, Record, Run};
use crate::report::output::{Format, Output};
use crate::{Result, refused};

/// A record with what is known before MPI starts.
pub(super) fn blank_record(words: &[String]) -> Record {
    let run = Run {
        command: words.to_vec(),
        started: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        version: env!("CARGO_PKG_VERSION").into(),
        ..Run::default()
    };
    Record { format: FORMAT, is_described: true, run, ..Record::default() }
}

/// The journal that takes an error until the run has one of its own. It goes by the words alone,
/// since they may not parse, and so takes every other word for an input.
pub(super) fn provisional(words: &[String]) -> Journal {
    let split =
        words.iter().flat_map(|word| word.splitn(if word.starts_with("--") { 2 } else { 1 }, '='));
    let parts = split.collect_vec();
    let open = |(format, option)| {
        let at = parts.iter().position(|part| *part == option)? + 1;
        let path = Path::new(parts.get(at).filter(|it| !it.starts_with("--"))?);
        let others = parts.iter().enumerate().filter(|(index, _)| *index != at);
        let others = others.map(|(_, part)| Path::new(part)).collect_vec();
        let is_wanted = Output::is_file(path) && !parts.contains(&"--dry-run");
        Some((
            format,
            is_wanted.then(|| Output::open(path, format == Format::Json, &others))?.ok()?,
        ))
    };
    let outputs =
        [(Format::Json, "--json"), (Format::Junit, "--junit")].into_iter().filter_map(open);
    let journal = Journal::new(blank_record(words), outputs.collect());
    // What is wrong with a file is said when the run opens it.
    let _ = journal.withdraw_verdict();
    journal
}

/// Every output, none of which is another, an input, or a record that it is not meant to replace.
pub(super) fn open(
    options: &RunOptions,
    suite: Option<&Suite>,
    steps: &[Step],
) -> Result<Vec<(Format, Output)>> {
    let resumed = suite.and_then(|suite| suite.resume.as_deref());
    let paths = [
        (Format::Json, options.json.as_deref().or(resumed)),
        (Format::Csv, options.csv.as_deref()),
        (Format::Html, options.html.as_deref()),
        (Format::Junit, options.junit.as_deref()),
    ];
    let paths = paths.into_iter().filter_map(|(format, path)| Some((format, path?))).collect_vec();
    let plan = suite.filter(|suite| !suite.is_built_in()).map(|suite| Path::new(&suite.name));
    let open = |&(format, path): &(Format, &Path)| {
        let others = paths.iter().filter(|other| other.0 != format).map(|other| other.1);
        let others = others
            .chain(plan)
            .chain(steps.iter().flat_map(Step::inputs).unique())
            .chain(resumed.filter(|_| format != Format::Json));
        Output::open(path, format == Format::Json, &others.collect_vec()).map(|it| (format, it))
    };
    let outputs: Vec<_> = paths.iter().map(open).try_collect()?;
    if outputs.iter().filter(|(_, output)| output.is_stdout()).count() > 1 {
        return Err(refused!("two outputs are the same file, standard output; give each its own"));
    }
    Ok(outputs)
}
