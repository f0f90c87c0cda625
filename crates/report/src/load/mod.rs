//! Reading saved records.

mod migration;

use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::record::{FORMAT, Record};
use crate::{Result, refused};

const HOW_TO_GET_ONE: &str = "give a file that a run wrote with --json";

/// What every format has.
#[derive(Deserialize)]
struct Versioned {
    format: u64,
}

/// How the record of a run that failed before its first sample is named, beside an earlier one.
pub(crate) const FAILED: &str = "failed.json";

/// Whether a file holds a record of any format, or the start of one.
pub fn is_record(path: &Path) -> bool {
    fs::read(path).is_ok_and(|bytes| {
        let bytes = without_mark(&bytes);
        let start = bytes.iter().filter(|byte| !byte.is_ascii_whitespace());
        start.take(10).eq(br#"{"format":"#) || serde_json::from_slice::<Versioned>(bytes).is_ok()
    })
}

fn without_mark(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(bytes)
}

/// The record in the file at `path`.
pub fn record(path: &Path) -> Result<Record> {
    fs::read(path)
        .map_err(|error| refused!("cannot be read: {error}; {HOW_TO_GET_ONE}"))
        .and_then(|bytes| parse(&bytes))
        .map(migration::described)
        .map_err(|error| error.at(path.display()))
}

/// The record in a file, or those in a folder's `*.json` files in the order of their names.
pub fn records(path: &Path) -> Result<Vec<Record>> {
    files(path)?.iter().map(|file| record(file)).collect()
}

/// The files that [`records`] reads.
pub fn files(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files: Vec<_> = fs::read_dir(path)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
        .map_err(|error| refused!("{}: cannot be listed: {error}", path.display()))?;
    files.retain(|file| is_record_name(file) && !file.is_dir());
    files.sort();
    if files.is_empty() {
        let folder = path.display();
        return Err(refused!("{folder}: holds no *.json file; save each launch there with --json"));
    }
    Ok(files)
}

/// As a shell's `*.json`, which leaves out the hidden files of editors and archivers.
fn is_record_name(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.ends_with(".json") && !name.starts_with('.') && !name.ends_with(&format!(".{FAILED}"))
}

fn parse(bytes: &[u8]) -> Result<Record> {
    if matches!(bytes, [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..]) {
        return Err(refused!("is UTF-16 text; save it as UTF-8"));
    }
    let bytes = without_mark(bytes);
    let parsed = serde_json::from_slice::<Record>(bytes);
    // A newer layout need not parse as this one, but its version still can.
    let format = match &parsed {
        Ok(record) => Ok(record.format.into()),
        Err(_) => serde_json::from_slice(bytes).map(|Versioned { format }| format),
    };
    match format {
        Err(_) if parsed.as_ref().is_err_and(serde_json::Error::is_eof) => {
            Err(refused!("is truncated after {} bytes; copy it again or rerun", bytes.len()))
        }
        Err(error) => Err(refused!("is not a rankbench record ({error}); {HOW_TO_GET_ONE}")),
        Ok(0) => Err(refused!("is not a rankbench record (format 0); {HOW_TO_GET_ONE}")),
        Ok(format) if format > FORMAT.into() => Err(refused!(
            "has the newer format {format}, and this rankbench reads format {FORMAT}; upgrade it"
        )),
        Ok(_) => parsed.map_err(|error| {
            refused!("is damaged, or is not a rankbench record ({error}); {HOW_TO_GET_ONE}")
        }),
    }
}
