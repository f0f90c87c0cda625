//! A file that results go to, and what it may not replace.

mod place;

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tempfile::NamedTempFile;

use self::place::Place;
use crate::record::Record;
use crate::{Result, failed, refused};
use crate::{csv, html, junit, load};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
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

pub struct Output {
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
    /// Makes sure that `path` can be written without loss, and leaves it as it is. `-` is standard
    /// output. `others` are the command's inputs and other outputs.
    pub fn open(path: &Path, is_record: bool, others: &[&Path]) -> Result<Self> {
        let name = path.display().to_string();
        let own = place_of(path);
        let is_same = |other: &&&Path| own.is_some() && place_of(other) == own;
        if let Some(other) = others.iter().find(is_same) {
            return Err(refused!(
                "{name} and {} are the same file, and what is in one would be lost; name another output",
                other.display()
            ));
        }
        let target = Target::open(path).map_err(|why| match why.raw_os_error() {
            Some(libc::ENXIO) => refused!("cannot write {name}: nothing reads that pipe; start its reader first"),
            _ => refused!("cannot write {name}: {why}; name a file in a folder that exists and is writable on the first rank's host"),
        })?;
        match target {
            Target::Stdout => Ok(Self::stdout()),
            Target::File(path) if !is_record && load::is_record(&path) => {
                Err(refused!("{name} is a record, and would be lost; name another output"))
            }
            target => Ok(Self { name, target }),
        }
    }

    /// Whether `path` is a file or could become one, not a pipe, a device or a descriptor.
    pub fn is_file(path: &Path) -> bool {
        path != Path::new("-") && matches!(Target::find(path), Ok((_, Kind::File)))
    }

    /// Where the record of a run goes that fails before it has figures: `r.failed.json` for `r.json`.
    pub fn for_failure(&self) -> Result<Self> {
        let path = Path::new(&self.name).with_extension(load::FAILED);
        if path.exists() && !load::record(&path).is_ok_and(|record| !record.complete) {
            return Err(failed!("{} holds something else", path.display()));
        }
        Self::open(&path, true, &[Path::new(&self.name)])
    }

    /// A file that cannot be removed is only in the way.
    pub fn remove(self) {
        self.file().into_iter().for_each(|path| _ = fs::remove_file(path));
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

fn place_of(path: &Path) -> Option<Place> {
    Place::of(if path == Path::new("-") { Path::new(STDOUT) } else { path })
}

const STDOUT: &str = "/proc/self/fd/1";

enum Kind {
    File,
    Stream,
    Stdout,
}

impl Target {
    fn find(path: &Path) -> io::Result<(PathBuf, Kind)> {
        let path = place::resolve(path)?;
        let is_stdout = Place::of(&path).is_some_and(|it| Place::of(STDOUT.as_ref()) == Some(it));
        let kind = match (place::descriptor(&path), fs::metadata(&path)) {
            (Some(1), _) => Kind::Stdout,
            _ if is_stdout => Kind::Stdout,
            (None, Err(_)) => Kind::File,
            (None, Ok(found)) if found.is_file() => Kind::File,
            _ => Kind::Stream,
        };
        Ok((path, kind))
    }

    fn open(path: &Path) -> io::Result<Self> {
        if path == Path::new("-") {
            return Ok(Self::Stdout);
        }
        match Self::find(path)? {
            (_, Kind::Stdout) => Ok(Self::Stdout),
            (path, Kind::Stream) => open_stream(&path).map(Self::Stream),
            (path, Kind::File) => {
                if path.exists() {
                    OpenOptions::new().append(true).open(&path)?;
                }
                draft(&path)?.as_file().write_all(b"\n")?;
                Ok(Self::File(path))
            }
        }
    }
}

/// Opening a FIFO would wait for its reader for ever, so that gets only a moment to come.
fn open_stream(path: &Path) -> io::Result<File> {
    let deadline = Instant::now() + Duration::from_secs(2);
    loop {
        match OpenOptions::new().append(true).custom_flags(libc::O_NONBLOCK).open(path) {
            Err(why) if why.raw_os_error() == Some(libc::ENXIO) && Instant::now() < deadline => {
                std::thread::sleep(Duration::from_millis(20));
            }
            opened => {
                let file = opened?;
                nix::fcntl::fcntl(&file, nix::fcntl::F_SETFL(nix::fcntl::OFlag::O_APPEND))?;
                return Ok(file);
            }
        }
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
