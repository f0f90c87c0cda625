//! A file that results go to.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::record::Record;
use crate::report::{csv, html, junit};
use crate::{Result, failed, refused};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Json,
    Csv,
    Html,
    Junit,
}

impl Format {
    /// Whether it is cheap enough to rewrite as results arrive.
    pub fn follows_the_run(self) -> bool {
        matches!(self, Self::Json | Self::Csv)
    }

    pub fn write(self, record: &Record, mut to: &mut dyn Write) -> io::Result<()> {
        let text = match self {
            Self::Json => {
                return serde_json::to_writer_pretty(&mut to, record)
                    .map_err(Into::into)
                    .and_then(|()| writeln!(to));
            }
            Self::Csv => return csv::write(record, to),
            Self::Html => html::render(&[("this run".into(), record.clone())]),
            Self::Junit => junit::render(record),
        };
        to.write_all(text.map_err(io::Error::other)?.as_bytes())
    }
}

pub(crate) struct Output {
    name: String,
    target: Target,
}

enum Target {
    /// Replaced whole, so that a reader never sees half of it.
    File(PathBuf),
    /// A pipe or a device, which can be written only once.
    Stream(File),
    Stdout,
}

impl Output {
    /// Makes sure that `path` can be written, and leaves it as it is. `-` is standard output.
    pub fn open(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let target = Target::open(path).map_err(|why| {
            refused!("cannot write {name}: {why}; name a file in a folder that exists and is writable on the first rank's host")
        })?;
        Ok(Self {
            name: if matches!(target, Target::Stdout) { "standard output".into() } else { name },
            target,
        })
    }

    pub fn stdout() -> Self {
        Self { name: "standard output".into(), target: Target::Stdout }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The file, if it can be written again and again.
    pub fn file(&self) -> Option<&Path> {
        if let Target::File(path) = &self.target { Some(path) } else { None }
    }

    pub fn is_stdout(&self) -> bool {
        matches!(self.target, Target::Stdout)
    }

    pub fn print(&self, text: &str) -> Result<()> {
        self.write(|to| to.write_all(text.as_bytes()))
    }

    pub fn write(&self, content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let buffered = |to: &mut dyn Write| {
            let mut to = BufWriter::with_capacity(1 << 16, to);
            content(&mut to).and_then(|()| to.flush())
        };
        let written = match &self.target {
            Target::Stdout => buffered(&mut io::stdout().lock()),
            Target::Stream(file) => buffered(&mut &*file),
            Target::File(path) => draft(path).and_then(|mut draft| {
                buffered(draft.as_file_mut())?;
                draft.persist(path).map(drop).map_err(|failure| failure.error)
            }),
        };
        written.map_err(|why| {
            let fix = if why.kind() == io::ErrorKind::BrokenPipe {
                "its reader has gone"
            } else {
                "free some space, or write elsewhere"
            };
            failed!("cannot write {}: {why}; {fix}", self.name)
        })
    }
}

impl Target {
    fn open(path: &Path) -> io::Result<Self> {
        if path == Path::new("-") {
            return Ok(Self::Stdout);
        }
        let path = match OpenOptions::new().append(true).open(path) {
            // Where /dev/stdout is a file, it belongs to the shell's redirection.
            Ok(file) if !file.metadata()?.is_file() || path.starts_with("/dev/stdout") => {
                return Ok(Self::Stream(file));
            }
            Ok(_) => fs::canonicalize(path)?,
            Err(why)
                if why.kind() == io::ErrorKind::NotFound
                    && !path.to_string_lossy().ends_with('/') =>
            {
                std::path::absolute(path)?
            }
            Err(why) => return Err(why),
        };
        draft(&path)?.as_file().write_all(b"\n")?;
        Ok(Self::File(path))
    }
}

/// A temporary file that can take `path`'s place, with its permissions.
fn draft(path: &Path) -> io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    let folder = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
    let draft = builder
        .prefix(".rankbench-")
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(folder);
    // The library's message names the temporary file, which the user never asked for.
    let draft = draft.map_err(|why| why.kind())?;
    if let Ok(existing) = fs::metadata(path) {
        draft.as_file().set_permissions(existing.permissions())?;
    }
    Ok(draft)
}
