//! The commands that need no launcher, and do not start MPI.

use itertools::Itertools;

use super::command::{self, Offline};
use super::{suite, transports};
use crate::pattern::Registry;
use crate::report::output::Output;
use crate::report::text;
use crate::{Result, refused};

impl Offline {
    pub fn run(self, registry: &Registry) -> Result<u8> {
        let stdout = Output::stdout();
        match self {
            Self::Text(text) => stdout.print(&text),
            Self::List => stdout.print(&list(registry)),
            Self::Report(command) => return command.run(),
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

fn list(registry: &Registry) -> String {
    let patterns = registry.patterns().map(|about| {
        [
            about.name.into(),
            transports::carriers(registry, about).map(|kind| kind.name).join(", "),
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
