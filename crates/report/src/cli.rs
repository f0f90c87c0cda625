//! The commands on saved records, and the `rankbench-report` program that has only those.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Command, Subcommand};
use itertools::Itertools;
use rankbench_common::EXIT_VERDICT;

use crate::output::{Format, Output};
use crate::{Result, compare, html, load, options, osu, table, words};

#[derive(Subcommand)]
pub enum ReportCommand {
    /// Print a saved record as the run did, or in another form
    Show {
        #[arg(value_name = "R.json")]
        record: PathBuf,
        /// A row for each point
        #[arg(long, group = "form")]
        csv: bool,
        /// The same tables in Markdown
        #[arg(long, group = "form")]
        markdown: bool,
        /// OSU's header and columns
        #[arg(long, group = "form")]
        osu: bool,
        /// Also print each rank's summary
        #[arg(long, conflicts_with_all = ["csv", "osu"])]
        per_rank: bool,
        /// Also print a histogram of each latency
        #[arg(long, conflicts_with_all = ["csv", "osu"])]
        histogram: bool,
    },
    /// Say which points got faster or slower; exit with 3 on a regression
    Compare {
        /// A record, or a folder of records from repeated launches
        old: PathBuf,
        new: PathBuf,
        /// How much slower a point may be
        #[arg(long, value_name = "PERCENT", default_value = "5%", value_parser = options::percent)]
        tolerance: f64,
        /// Write the comparison as JSON; - is standard output
        #[arg(long, value_name = "FILE")]
        json: Option<PathBuf>,
    },
    /// Draw records as one HTML file that opens offline
    Report {
        #[arg(value_name = "R.json", required = true)]
        records: Vec<PathBuf>,
        #[arg(short, long, value_name = "R.html")]
        output: PathBuf,
    },
}

impl ReportCommand {
    /// Gives the exit status.
    pub fn run(self) -> Result<u8> {
        let stdout = Output::stdout();
        match self {
            Self::Show { record, csv, markdown, osu, per_rank, histogram: histograms } => {
                let record = load::record(&record)?;
                match (csv, osu) {
                    (true, _) => stdout.write(|to| Format::Csv.write(&record, to)),
                    (_, true) => stdout.print(&osu::render(&record)?),
                    _ => stdout.print(&table::record(
                        &record,
                        table::Style { per_rank, histograms, markdown },
                    )),
                }
            }
            Self::Compare { old, new, tolerance, json } => {
                let inputs = [load::files(&old)?, load::files(&new)?].concat();
                let json = json.map(|path| beside(&path, &inputs)).transpose()?;
                let comparison =
                    compare::compare(&load::records(&old)?, &load::records(&new)?, tolerance)?;
                if let Some(json) = &json {
                    json.write(|to| Ok(serde_json::to_writer_pretty(to, &comparison)?))?;
                }
                if !json.is_some_and(|json| json.is_stdout()) {
                    stdout.print(&comparison.to_string())?;
                }
                return Ok(verdict(comparison.regressed()));
            }
            Self::Report { records, output } => {
                let output = beside(&output, &records)?;
                let labelled =
                    |path: &PathBuf| Ok((path.display().to_string(), load::record(path)?));
                output.print(&html::render(
                    &records.iter().map(labelled).collect::<Result<Vec<_>>>()?,
                )?)
            }
        }
        .map(|()| 0)
    }
}

/// The exit status of a command that ran to its end.
pub fn verdict(is_bad: bool) -> u8 {
    if is_bad { EXIT_VERDICT } else { 0 }
}

/// An output that is none of the `inputs`, nor any other record.
fn beside(path: &Path, inputs: &[PathBuf]) -> Result<Output> {
    Output::open(path, false, &inputs.iter().map(PathBuf::as_path).collect_vec())
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let command = ReportCommand::augment_subcommands(Command::new("rankbench-report"))
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .subcommand_required(true)
        .max_term_width(100)
        .mut_subcommands(words::lenient);
    let run = |words| match command.try_get_matches_from(words) {
        Ok(matches) => words::read::<ReportCommand>(&matches)?.run(),
        Err(help) if !help.use_stderr() => Output::stdout().print(&help.to_string()).map(|()| 0),
        Err(error) => Err(words::usage(&error)),
    };
    words::tidy(std::env::args_os()).and_then(run).unwrap_or_else(|error| error.report()).into()
}
