//! The commands that need no launcher, and do not start MPI.

use std::path::{Path, PathBuf};

use clap::Subcommand;
use itertools::Itertools;

use super::{command, suite, transports, verdict};
use crate::harness::{Format, Output};
use crate::pattern::Registry;
use crate::report::{compare, html, load, osu, table, text};
use crate::{Result, options, refused};

#[derive(Subcommand)]
pub(super) enum Offline {
    /// List the patterns with their transports, and the built-in suites
    List,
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
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the manual page, or write one for each command into a folder
    Man { folder: Option<PathBuf> },
    /// Help, the version or a dry run.
    #[command(skip)]
    Text(String),
}

impl Offline {
    pub fn run(self, registry: &Registry) -> Result<u8> {
        let stdout = Output::stdout();
        match self {
            Self::Text(text) => stdout.print(&text),
            Self::List => stdout.print(&list(registry)),
            Self::Show { record, csv, markdown, osu, per_rank } => {
                let record = load::record(&record)?;
                match (csv, osu) {
                    (true, _) => stdout.write(|to| Format::Csv.write(&record, to)),
                    (_, true) => stdout.print(&osu::render(&record)?),
                    _ => stdout.print(&table::record(&record, table::Style { per_rank, markdown })),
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
                return verdict(comparison.regressed());
            }
            Self::Report { records, output } => {
                let output = beside(&output, &records)?;
                let labelled =
                    |path: &PathBuf| Ok((path.display().to_string(), load::record(path)?));
                output.print(&html::render(
                    &records.iter().map(labelled).collect::<Result<Vec<_>>>()?,
                )?)
            }
            Self::Completions { shell } => {
                let mut script = vec![];
                clap_complete::generate(
                    shell,
                    &mut command::command(registry),
                    "rankbench",
                    &mut script,
                );
                stdout.write(|to| to.write_all(&script))
            }
            Self::Man { folder: None } => {
                stdout.write(|to| clap_mangen::Man::new(command::command(registry)).render(to))
            }
            Self::Man { folder: Some(folder) } => std::fs::create_dir_all(&folder)
                .and_then(|()| clap_mangen::generate_to(command::command(registry), &folder))
                .map_err(|why| {
                    refused!(
                        "cannot write the pages into {}: {why}; name a writable folder",
                        folder.display()
                    )
                }),
        }
        .map(|()| 0)
    }
}

/// An output that is none of the `inputs`, nor any other record.
fn beside(path: &Path, inputs: &[PathBuf]) -> Result<Output> {
    Output::open(path, false, &inputs.iter().map(PathBuf::as_path).collect_vec())
}

fn list(registry: &Registry) -> String {
    let patterns = registry.patterns().map(|about| {
        [
            about.name.into(),
            transports::carriers(about).map(|kind| kind.name).join(", "),
            about.summary.into(),
        ]
    });
    let suites = suite::BUILT_IN.map(|(name, text)| {
        [name.into(), text.lines().next().unwrap_or_default().trim_start_matches("# ").into()]
    });
    let patterns = text::columns(
        [["pattern", "transports", ""].map(String::from)].into_iter().chain(patterns),
        2,
    );
    let suites = text::columns([["suite", ""].map(String::from)].into_iter().chain(suites), 1);
    format!(
        "{patterns}\n{suites}\n`rankbench PATTERN --help` has a pattern's options, and defines what it times.\n"
    )
}
