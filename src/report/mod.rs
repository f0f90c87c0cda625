//! Pure functions of records: tables, files, comparisons and verdicts.

pub mod compare;
pub mod csv;
pub mod html;
pub mod junit;
pub mod limits;
pub mod load;
pub mod osu;
mod points;
mod setup;
pub mod table;
pub(crate) mod text;

/// Writes a line to standard error, whole, so that the ranks' lines do not mix. If that is closed,
/// there is nobody to tell.
pub(crate) fn say(text: &str) {
    let _ = std::io::Write::write_all(
        &mut std::io::stderr(),
        format!("rankbench: {text}\n").as_bytes(),
    );
}
